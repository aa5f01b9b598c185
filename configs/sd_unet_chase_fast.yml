_base_: _base_/sd_unet_fast.yml
iters: 9000
train_dataset:
  type: ChaseVessels
  mode: trainval
  transforms:
    - type: RandomWarp
      size: 128
      base_scale: 0.7
      scale: [0.8, 1.25]
      rotation: 180
      hflip: true
      shift: 0.2
      fill: 0
      label_interp: linear
    - {type: RandomColorJitter, brightness: 0.2, contrast: 0.2, saturation: 0.2, hue: 0.02, gamma: 0.2}
    - &normalize {type: Normalize}
val_dataset: {type: ChaseVessels, mode: val, transforms: &testing [{type: Resize, target_size: [699, 672]}, *normalize]}
test_dataset: {type: ChaseVessels, mode: test, transforms: *testing}
