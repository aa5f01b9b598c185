# nnU-Net's fold 0 of the Decathlon's hippocampi. See docs/models/v-net.md.
cross_validation: {folds: 5, fold: 0, group_by: none}
batch_size: 2
train_dataset:
  type: Hippocampus
  mode: train
  transforms:
    - {type: RandomPatch, size: [40, 56, 40], rotation: 10, scale: [0.9, 1.1], stretch: 0.05, shift: 3}
    - {type: RandomIntensity, brightness: 0.15, contrast: 0.15, noise: 0.1}
val_dataset: {type: Hippocampus, mode: val}
metric: {type: VolumeScorer}
