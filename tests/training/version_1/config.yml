# The resolved config of this run, written by ppseg-repro train.
batch_size: 2
iters: 4
loss:
  coef:
  - 1
  types:
  - type: SoftBCELoss
lr_scheduler:
  learning_rate: 0.1
  type: PolynomialDecay
model:
  batch_norm: true
  regulariser: none
  type: SDUNet
  widths:
  - 4
  - 8
optimizer:
  type: Momentum
save_interval: 2
train_dataset:
  images: data/images
  masks: data/masks
  transforms:
  - hflip: true
    rotation: 20
    size: 16
    type: RandomWarp
  - type: Normalize
  type: FolderDataset
  val_share: 0.3
val_dataset:
  images: data/images
  masks: data/masks
  transforms:
  - type: Normalize
  type: FolderDataset
  val_share: 0.3
seed: 0
