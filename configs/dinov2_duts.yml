# Salient objects from the base encoder: one pass over DUTS-TR.
_base_: _base_/dinov2.yml
batch_size: 4
iters: 2540
save_interval: 1270
train_dataset:
  type: DUTSTrain
  mode: train
  transforms:
    - {type: RandomWarp, size: 256, fit: true, scale: [0.8, 1.25], rotation: 10, shift: 0.05, hflip: true, label_interp: linear}
    - {type: RandomColorJitter, brightness: 0.2, contrast: 0.2, saturation: 0.3, hue: 0.03}
    - &normalize {type: Normalize, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
val_dataset:
  type: DUTSTrain
  mode: val
  transforms: &testing [{type: Resize, target_size: [256, 256]}, *normalize]
test_dataset: {type: SaliencyTestSet, name: SOD, mode: test, transforms: *testing}
metric: {type: SaliencyScorer}
model:
  backbone: {size: base, frozen_blocks: 6}
loss:
  types: [{type: SoftBCELoss, dice_weight: 1}]
  coef: [1, 0.2]
optimizer:
  custom_cfg: [{name: backbone, lr_mult: 0.1}]
