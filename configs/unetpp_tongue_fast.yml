# Our recipe for a CPU: a narrow U-Net++ with batch norm on shrunken photos. Scored at full size.
_base_: unetpp_tongue.yml
batch_size: 4
iters: 2000
save_interval: 500
train_dataset:
  transforms:
    - type: RandomWarp
      size: [128, 96]
      fit: true
      scale: [0.9, 1.15]
      rotation: 10
      hflip: true
      shift: 0.08
      label_interp: linear
    - {type: RandomColorJitter, brightness: 0.2, contrast: 0.2, saturation: 0.2, hue: 0.02, gamma: 0.2}
    - &normalize {type: Normalize}
val_dataset: &testing
  transforms: [{type: Resize, target_size: [128, 96]}, *normalize]
test_dataset: *testing
model: {widths: [16, 32, 64, 128, 256], batch_norm: true, prune_to: 4}
loss:
  types: [{type: SoftBCELoss, dice_weight: 0.5}]
  coef: [1, 0.3, 0.1, 0.1]
lr_scheduler:
  _inherited_: false
  type: PolynomialDecay
  learning_rate: 3.0e-3
  power: 0.9
  end_lr: 0
  warmup_iters: 100
  warmup_start_lr: 0
