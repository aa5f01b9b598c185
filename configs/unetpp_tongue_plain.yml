# The article's other arm: plain cross-entropy.
_base_: unetpp_tongue.yml
loss: {types: [{type: WeightedCrossEntropyLoss, weights: null}]}
