# Object boundaries from the base encoder, with a token for each 8×8 pixels.
_base_: dinov2_bsds_fast.yml
iters: 2800
save_interval: 1400
train_dataset:
  transforms:
    - {type: RandomWarp, size: 224, scale: [0.7, 1.4], rotation: 14, hflip: true}
    - {type: RandomColorJitter, brightness: 0.2, contrast: 0.2, saturation: 0.2}
    - {type: Normalize, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
model:
  backbone: {size: base, cell: 8, frozen_blocks: 2}
optimizer:
  custom_cfg: [{name: backbone, lr_mult: 0.07}]
