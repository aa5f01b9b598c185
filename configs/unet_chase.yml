# The article's UNet: no dropout.
_base_: sd_unet_chase.yml
model: {regulariser: none}
