# Our recipe for a CPU: small crops, batch norm, half a Dice term and a decaying rate.
_base_: sd_unet.yml
batch_size: 4
iters: 6000
save_interval: 1000
model: {batch_norm: true}
loss: {types: [{type: SoftBCELoss, dice_weight: 0.5}]}
lr_scheduler: {learning_rate: 3.0e-3, power: 0.9, end_lr: 0, warmup_iters: 100, warmup_start_lr: 0}
