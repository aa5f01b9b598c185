title: Does weighted cross-entropy beat plain?
summary: >-
  The article's U-Net++, at its full width and with the mean of its four heads, on tongue photos
  shrunk to 128×96. Scores are at the photos' full size.
seeds: [0, 1, 2]
claims: [{better: weighted, than: plain, score: iou}]
arms:
  weighted:
    label: Weighted cross-entropy
    config: ../_base_/weighting_study.yml
    full: unetpp_tongue
    figures: [{score: iou, article: 0.842 to 0.853}, {score: dice, article: 0.908 to 0.920}]
  plain:
    label: Plain cross-entropy
    config: ../_base_/weighting_study.yml
    opts: [loss.types.0.weights=None]
    full: unetpp_tongue_plain
    figures: [{score: iou, article: 0.791 to 0.799}, {score: dice, article: 0.869 to 0.886}]
