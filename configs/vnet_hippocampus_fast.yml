_base_: _base_/vnet_fast.yml
model: {type: PlainVNet, convolutions: [2, 2, 2, 2]}
