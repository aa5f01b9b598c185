# HED-CBAM as the article trains it. Open choices: docs/models/hed-cbam.md.
_base_: hed_bsds.yml
model: {type: HEDCBAM, identity_start: true}
optimizer:
  custom_cfg: [{name: sides, lr_mult: 10}, {name: fuse, lr_mult: 10}, {name: cbam, lr_mult: 10}]
