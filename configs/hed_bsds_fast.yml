# Our recipe for a CPU: a small decoder, soft labels, weak side losses and mild augmentation.
_base_: _base_/bsds500.yml
batch_size: 2
iters: 3000
save_interval: 2500
train_dataset:
  labels: mean
  transforms:
    - {type: RandomWarp, size: 224, scale: [0.7, 1.4], rotation: 14, hflip: true}
    - {type: RandomColorJitter, brightness: 0.2, contrast: 0.2, saturation: 0.2}
    - {type: Normalize, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
model:
  type: HED
  backbone: {type: VGG16, pretrained: imagenet}
  decoder_channels: 24
loss:
  types: [{type: BalancedEdgeLoss, balance: batch, negative_weight: 1.1}]
  coef: [1, 0.1, 0.1, 0.1, 0.1, 0.1]
optimizer:
  type: Adam
  custom_cfg: [{name: backbone, lr_mult: 0.1}]
lr_scheduler:
  type: PolynomialDecay
  learning_rate: 1.0e-3
  power: 0.9
  end_lr: 0
  warmup_iters: 100
  warmup_start_lr: 0
