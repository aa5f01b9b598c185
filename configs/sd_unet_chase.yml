_base_: _base_/sd_unet.yml
batch_size: 2
iters: 27000  # 300 epochs, each of ten augmented copies of every photo.
train_dataset:
  type: ChaseVessels
  mode: train
  transforms:
    - {type: RandomWarp, size: 1024, rotation: 180, hflip: true, vflip: true, fill: 0}
    - {type: RandomColorJitter, brightness: 0.2, contrast: 0.2, saturation: 0.2}
    - {type: RandomGaussianNoise}
    - &to_unit {type: Normalize, mean: [0], std: [1]}
val_dataset: {type: ChaseVessels, mode: val, transforms: [*to_unit]}
test_dataset: {type: ChaseVessels, mode: test, transforms: [*to_unit]}
