_base_: _base_/sd_unet.yml
batch_size: 4
iters: 13500  # 300 epochs, each of ten augmented copies of every photo.
train_dataset:
  type: DriveVessels
  mode: train
  transforms:
    - {type: RandomWarp, size: 592, rotation: 180, hflip: true, vflip: true, fill: 0}
    - {type: RandomColorJitter, brightness: 0.2, contrast: 0.2, saturation: 0.2}
    - {type: RandomGaussianNoise}
    - &to_unit {type: Normalize, mean: [0], std: [1]}
val_dataset: {type: DriveVessels, mode: val, transforms: [*to_unit]}
test_dataset: {type: DriveVessels, mode: test, transforms: [*to_unit]}
