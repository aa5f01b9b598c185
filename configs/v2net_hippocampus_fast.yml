_base_: _base_/vnet_fast.yml
model: {type: V2Net}
