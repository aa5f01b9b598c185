# Our recipe for a CPU: small pictures, more augmentation, Muon and a decaying rate.
_base_: u2netp_duts.yml
batch_size: 16
iters: 7000
save_interval: 500
train_dataset:
  mode: train
  transforms:
    - {type: RandomWarp, size: 96, fit: true, scale: [0.8, 1.3], rotation: 15, shift: 0.05, hflip: true, label_interp: linear}
    - {type: RandomColorJitter, brightness: 0.3, contrast: 0.3, saturation: 0.3, hue: 0.05}
    - &normalize {type: Normalize, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
val_dataset: &testing
  transforms: [{type: Resize, target_size: [96, 96]}, *normalize]
test_dataset: *testing
loss: {types: [{type: SoftBCELoss, dice_weight: 0.5}]}
optimizer: {type: Muon}
lr_scheduler:
  _inherited_: false
  type: PolynomialDecay
  learning_rate: 4.0e-3
  power: 0.9
  end_lr: 0
  warmup_iters: 100
  warmup_start_lr: 0
