_base_: _base_/sd_unet_fast.yml
iters: 7000
train_dataset:
  type: StareVessels
  mode: trainval
  transforms:
    - type: RandomWarp
      size: 128
      scale: [0.8, 1.25]
      rotation: 180
      hflip: true
      shift: 0.2
      fill: 0
      label_interp: linear
    - {type: RandomColorJitter, brightness: 0.2, contrast: 0.2, saturation: 0.2, hue: 0.02, gamma: 0.2}
    - &normalize {type: Normalize}
val_dataset: {type: StareVessels, mode: val, transforms: &testing [*normalize]}
test_dataset: {type: StareVessels, mode: test, transforms: *testing}
