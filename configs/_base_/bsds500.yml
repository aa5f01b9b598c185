# BSDS500 as the article uses it. The val images are trained on, so the last model is kept.
train_dataset:
  type: BSDS500
  mode: trainval
  labels: majority
  transforms:
    - {type: HEDAugmentation, size: 400, rotations: 16, scales: [0.5, 1.0, 1.5]}
    - &normalize {type: Normalize, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
val_dataset: {type: BSDS500, mode: val, transforms: [*normalize]}
test_dataset: {type: BSDS500, mode: test, transforms: [*normalize]}
metric: {type: EdgeScorer}
