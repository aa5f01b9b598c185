# Our recipe for a CPU: small pictures, more augmentation and a decaying rate.
_base_: u2netp_duts.yml
batch_size: 8
iters: 7000
save_interval: 1000
train_dataset:
  mode: train
  transforms:
    - {type: RandomWarp, size: 96, fit: true, scale: [0.9, 1.3], rotation: 10, hflip: true, label_interp: linear}
    - {type: RandomColorJitter, brightness: 0.2, contrast: 0.2, saturation: 0.2, hue: 0.03}
    - &normalize {type: Normalize, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
val_dataset: &testing
  transforms: [{type: Resize, target_size: [96, 96]}, *normalize]
test_dataset: *testing
loss: {types: [{type: SoftBCELoss, dice_weight: 0.5}]}
lr_scheduler:
  _inherited_: false
  type: PolynomialDecay
  learning_rate: 2.0e-3
  power: 0.9
  end_lr: 0
  warmup_iters: 100
  warmup_start_lr: 0
