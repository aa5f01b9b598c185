# What our DINOv2 recipes share. See docs/models/dinov2.md.
model:
  type: PyramidNet
  backbone: {type: DINOv2, size: small, cell: 16}
optimizer:
  type: AdamW
  weight_decay: 0.02
  grad_clip_cfg: {name: ClipGradByGlobalNorm, clip_norm: 1.0}
  custom_cfg: [{name: backbone, lr_mult: 0.08}]
lr_scheduler:
  type: PolynomialDecay
  learning_rate: 2.0e-3
  power: 0.9
  end_lr: 0
  warmup_iters: 50
  warmup_start_lr: 0
