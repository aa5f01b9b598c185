# The article's UNet: no dropout.
_base_: sd_unet_drive.yml
model: {regulariser: none}
