_base_: _base_/classical.yml
model: {operator: sobel}
