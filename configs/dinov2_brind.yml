# Every visible edge. Wider augmentation, since users' pictures are of all kinds and sizes.
_base_: dinov2_bsds_fast.yml
iters: 3200
save_interval: 1600
train_dataset:
  type: BRIND
  transforms:
    - {type: RandomWarp, size: 288, scale: [0.75, 1.5], rotation: 25, hflip: true}
    - {type: RandomColorJitter, brightness: 0.3, contrast: 0.3, saturation: 0.5, hue: 0.05, gamma: 0.2}
    - {type: Normalize, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
val_dataset: {type: BRIND}
test_dataset: {type: BRIND}
