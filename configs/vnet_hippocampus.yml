# V-Net's published network, loss and optimiser. Open choices: docs/models/v-net.md.
_base_: _base_/hippocampus.yml
iters: 30000
save_interval: 1000
model: {type: PlainVNet, num_classes: 3}
loss: {types: [{type: SquaredDiceLoss}], coef: [1]}
optimizer: {type: SGD, momentum: 0.99}
lr_scheduler: {type: StepDecay, learning_rate: 1.0e-4, step_size: 25000, gamma: 0.1}
