# Our recipe for a CPU: small crops, batch norm, lighter DropBlock, half a Dice term and a decaying
# rate. These sets are so small that it trains on the validation photos too, and keeps its last model.
_base_: sd_unet.yml
batch_size: 4
iters: 12000
save_interval: 2000
model: {batch_norm: true, keep_prob: 0.97}
loss: {types: [{type: SoftBCELoss, dice_weight: 0.5}]}
lr_scheduler:
  _inherited_: false
  type: PolynomialDecay
  learning_rate: 3.0e-3
  power: 0.9
  end_lr: 0
  warmup_iters: 100
  warmup_start_lr: 0
