# A narrow HED-CBAM on generated scenes. It needs no download.
batch_size: 4
iters: 600
save_interval: 200
train_dataset:
  type: GeneratedScenes
  mode: train
  transforms:
    - {type: RandomWarp, size: 96, hflip: true, vflip: true}
    - &normalize {type: Normalize}
val_dataset: {type: GeneratedScenes, mode: val, transforms: [*normalize]}
test_dataset: {type: GeneratedScenes, mode: test, transforms: [*normalize]}
metric: {type: EdgeScorer}
model:
  type: HEDCBAM
  backbone: {type: VGG16, widths: [16, 32, 32, 64, 64]}
  identity_start: true
loss:
  types: [{type: BalancedEdgeLoss, balance: batch}]
  coef: [1, 0.1, 0.1, 0.1, 0.1, 0.1]
optimizer: {type: Adam}
lr_scheduler: {type: PolynomialDecay, learning_rate: 2.0e-3, power: 0.9, end_lr: 0}
