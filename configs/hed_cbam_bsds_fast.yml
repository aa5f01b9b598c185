# Our short recipe, with each CBAM starting as the identity.
_base_: hed_bsds_fast.yml
model: {type: HEDCBAM, identity_start: true}
