# U2-Net as its article trains it. Open choices: docs/models/u2net.md.
batch_size: 12
iters: 600000
save_interval: 5000
train_dataset:
  type: DUTSTrain
  mode: trainval
  transforms:
    # A resize to 320 and a crop of 288, in one warp.
    - {type: RandomWarp, size: 288, fit: true, scale: 1.1111, hflip: true, vflip: true, label_interp: linear}
    - {type: DivideByMax}
    - &normalize {type: Normalize, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
val_dataset:
  type: DUTSTrain
  mode: val
  transforms: &testing [{type: Resize, target_size: [320, 320]}, {type: DivideByMax}, *normalize]
test_dataset: {type: SaliencyTestSet, name: SOD, mode: test, transforms: *testing}
metric: {type: SaliencyScorer}
model: {type: SalientU2Net}
loss:
  types: [{type: SoftBCELoss}]
  coef: [1, 1, 1, 1, 1, 1, 1]
optimizer: {type: Adam}
lr_scheduler: {type: InverseTimeDecay, learning_rate: 1.0e-3, gamma: 0}  # A constant rate.
