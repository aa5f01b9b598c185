# SD-UNet as its article and its author's code train it. Open choices: docs/models/sd-unet.md.
metric: {type: MaskScorer}
model: {type: SDUNet, regulariser: dropblock, block_size: 7, keep_prob: 0.9}
loss: {types: [{type: SoftBCELoss}], coef: [1]}
optimizer: {type: Adam}
lr_scheduler: {type: InverseTimeDecay, learning_rate: 1.0e-3, gamma: 0}  # A constant rate.
