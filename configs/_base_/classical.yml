# A classical operator has no weights. Run it with predict or val.
val_dataset: {type: BSDS500, mode: val, transforms: [&to_unit {type: Normalize, mean: [0], std: [1]}]}
test_dataset: {type: BSDS500, mode: test, transforms: [*to_unit]}
metric: {type: EdgeScorer}
model: {type: ClassicalEdges}
