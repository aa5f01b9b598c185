# U-Net++ with the article's weighted loss. Open choices: docs/models/unetpp.md.
batch_size: 16
iters: 1313  # 100 epochs of 210 photos.
save_interval: 100
train_dataset:
  type: BioHitTongues
  mode: train
  transforms:
    - {type: RandomWarp, size: [768, 576], fit: true, rotation: 10, hflip: true, vflip: true, shift: 0.1}
    - &to_unit {type: Normalize, mean: [0], std: [1]}
val_dataset:
  type: BioHitTongues
  mode: val
  transforms: &testing [{type: Resize, target_size: [768, 576]}, *to_unit]
test_dataset: {type: BioHitTongues, mode: test, transforms: *testing}
metric: {type: MaskScorer}
model: {type: NestedUNet}
loss:
  types: [{type: WeightedCrossEntropyLoss, weights: balanced}]
  coef: [1, 1, 1, 1]
optimizer: {type: Adam}
lr_scheduler: {type: InverseTimeDecay, learning_rate: 3.0e-4, gamma: 0}  # A constant rate.
