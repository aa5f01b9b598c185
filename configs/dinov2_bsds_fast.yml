# Object boundaries from the small encoder, with a token for each 16×16 pixels.
_base_: [_base_/dinov2.yml, _base_/bsds500.yml]
batch_size: 1
iters: 4000
save_interval: 2000
train_dataset:
  labels: mean
  held_out: 20
  transforms:
    - {type: RandomWarp, size: 320, scale: [0.7, 1.4], rotation: 14, hflip: true}
    - {type: RandomColorJitter, brightness: 0.2, contrast: 0.2, saturation: 0.2}
    - {type: Normalize, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
val_dataset: {held_out: 20}
loss:
  types: [{type: BalancedEdgeLoss, balance: batch, negative_weight: 1.1}]
  coef: [1, 0.2]
