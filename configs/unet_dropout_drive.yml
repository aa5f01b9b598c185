# The article's UNet*: ordinary dropout.
_base_: sd_unet_drive.yml
model: {regulariser: dropout, dropout_rate: 0.25}
