# The full-size U2-Net with the small one's short recipe.
_base_: u2netp_duts_fast.yml
model: {type: SalientU2Net}
