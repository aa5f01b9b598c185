# Our recipe for a CPU, which both networks share. It trains on the validation scans too.
_base_: hippocampus.yml
iters: 2000
save_interval: 1000
train_dataset: {mode: trainval}
model: {num_classes: 3, widths: [16, 32, 64, 128], kernel_size: 3, batch_norm: true, activation: relu, skips: add}
loss: {types: [{type: SoftBCELoss, dice_weight: 1}], coef: [1]}
optimizer: {type: Muon, weight_decay: 0.05}
lr_scheduler:
  type: PolynomialDecay
  learning_rate: 4.0e-3
  power: 0.9
  end_lr: 0
  warmup_iters: 50
  warmup_start_lr: 0
