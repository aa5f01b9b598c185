# One object in each photo, from few labels: the recipe to start from for your own masks.
_base_: _base_/dinov2.yml
batch_size: 2
iters: 1000
save_interval: 500
train_dataset:
  type: BioHitTongues
  mode: train
  transforms:
    - {type: RandomWarp, size: [320, 240], fit: true, scale: [0.9, 1.15], rotation: 10, hflip: true, shift: 0.08, label_interp: linear}
    - {type: RandomColorJitter, brightness: 0.2, contrast: 0.2, saturation: 0.2, hue: 0.02, gamma: 0.2}
    - &normalize {type: Normalize, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
val_dataset:
  type: BioHitTongues
  mode: val
  transforms: &testing [{type: Resize, target_size: [320, 240]}, *normalize]
test_dataset: {type: BioHitTongues, mode: test, transforms: *testing}
metric: {type: MaskScorer}
loss:
  types: [{type: SoftBCELoss, dice_weight: 1}]
  coef: [1, 0.2]
optimizer:
  custom_cfg: [{name: backbone, lr_mult: 0.15}]
lr_scheduler: {learning_rate: 3.0e-3}
