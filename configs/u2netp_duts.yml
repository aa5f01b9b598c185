# The small U2-Net, trained the same way.
_base_: u2net_duts.yml
model: {type: SalientU2NetP}
