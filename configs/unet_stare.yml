# The article's UNet: no dropout.
_base_: sd_unet_stare.yml
model: {regulariser: none}
