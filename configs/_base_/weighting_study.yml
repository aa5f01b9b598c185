# The article's own network and loss, on the shrunken photos of our short recipe.
_base_: ../unetpp_tongue_fast.yml
iters: 4500
save_interval: 1500
batch_size: 2
model: {_inherited_: false, type: NestedUNet}
loss:
  types: [{type: WeightedCrossEntropyLoss, weights: balanced}]
  coef: [1, 1, 1, 1]
lr_scheduler: {learning_rate: 5.0e-4}
