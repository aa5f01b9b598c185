# The article's own network and loss, on the crops of our short recipe.
_base_: ../sd_unet_drive_fast.yml
iters: 16000
save_interval: 16000
model: {batch_norm: false, keep_prob: 0.9}
loss: {types: [{type: SoftBCELoss}]}
lr_scheduler: {learning_rate: 1.0e-3}
