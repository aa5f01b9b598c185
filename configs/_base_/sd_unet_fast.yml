# Our recipe for a CPU: a wider network with batch norm and lighter DropBlock, small crops,
# a Dice term, Muon, and flips at test time. These sets are so small that it trains on the validation
# photos too, and keeps its last model.
_base_: sd_unet.yml
batch_size: 8
iters: 11000
save_interval: 2000
model: {widths: [32, 64, 128], batch_norm: true, keep_prob: 0.99}
loss: {types: [{type: SoftBCELoss, dice_weight: 1}]}
optimizer: {type: Muon, weight_decay: 0.05}
test_config: {flip_horizontal: true, flip_vertical: true}
lr_scheduler:
  _inherited_: false
  type: PolynomialDecay
  learning_rate: 3.0e-3
  power: 0.9
  end_lr: 0
  warmup_iters: 100
  warmup_start_lr: 0
