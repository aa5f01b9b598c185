# Twice as wide as the base, on smaller crops, with Muon and flips at test time.
_base_: _base_/sd_unet_fast.yml
batch_size: 8
iters: 11000
model: {widths: [32, 64, 128], keep_prob: 0.99}
loss: {types: [{type: SoftBCELoss, dice_weight: 1}]}
optimizer: {type: Muon, weight_decay: 0.05}
test_config: {flip_horizontal: true, flip_vertical: true}
train_dataset:
  type: DriveVessels
  mode: trainval
  transforms:
    - type: RandomWarp
      size: 64
      scale: [0.8, 1.25]
      rotation: 180
      hflip: true
      fill: 0
      label_interp: linear
    - {type: RandomColorJitter, brightness: 0.2, contrast: 0.2, saturation: 0.2, hue: 0.02, gamma: 0.2}
    - &normalize {type: Normalize}
val_dataset: {type: DriveVessels, mode: val, transforms: &testing [*normalize]}
test_dataset: {type: DriveVessels, mode: test, transforms: *testing}
