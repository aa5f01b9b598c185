_base_: _base_/classical.yml
model: {operator: canny}
metric: {nms: false}  # Canny thins its own edges.
