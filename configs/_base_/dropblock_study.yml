# The article's own network and loss, on crops.
_base_: sd_unet.yml
batch_size: 4
iters: 16000
save_interval: 16000
train_dataset:
  type: DriveVessels
  mode: trainval
  transforms:
    - {type: RandomWarp, size: 128, scale: [0.8, 1.25], rotation: 180, hflip: true, shift: 0.2, fill: 0, label_interp: linear}
    - {type: RandomColorJitter, brightness: 0.2, contrast: 0.2, saturation: 0.2, hue: 0.02, gamma: 0.2}
    - &normalize {type: Normalize}
val_dataset: {type: DriveVessels, mode: val, transforms: &testing [*normalize]}
test_dataset: {type: DriveVessels, mode: test, transforms: *testing}
model: {batch_norm: false}
lr_scheduler:
  _inherited_: false
  type: PolynomialDecay
  learning_rate: 1.0e-3
  power: 0.9
  end_lr: 0
  warmup_iters: 100
  warmup_start_lr: 0
