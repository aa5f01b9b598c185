# The article's UNet*: ordinary dropout.
_base_: sd_unet_chase.yml
model: {regulariser: dropout, dropout_rate: 0.25}
