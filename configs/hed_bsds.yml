# HED, the article's baseline. Open choices: docs/models/hed-cbam.md.
_base_: _base_/bsds500.yml
batch_size: 10
iters: 100000
save_interval: 2000
train_dataset: {labels: mean}
model:
  type: HED
  backbone: {type: VGG16, pretrained: imagenet}
loss:
  types: [{type: BalancedEdgeLoss, balance: image}]
  coef: [1, 1, 1, 1, 1, 1]
optimizer:
  type: Adam
  custom_cfg: [{name: sides, lr_mult: 10}, {name: fuse, lr_mult: 10}]
lr_scheduler:
  type: PolynomialDecay
  learning_rate: 1.0e-4
  power: 0.9
  end_lr: 0
  warmup_iters: 100
  warmup_start_lr: 0
