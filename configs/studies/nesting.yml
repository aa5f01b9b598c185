title: Does nesting improve V-Net?
summary: >-
  Hippocampus MRI, tested on nnU-Net's fold 0: 52 of the 260 scans. Both networks have the same widths,
  recipe and steps; V-Net has 1.63 million parameters and V2-Net 1.43. Dice is taken for each scan and
  class, and then averaged. nnU-Net's figures are over all five folds, and one fold is not five.
seeds: [0, 1, 2]
claims:
  - {better: v2net, than: vnet}
arms:
  v2net:
    label: V2-Net
    config: v2net_hippocampus_fast
    figures: &figures
      - {score: classes.anterior.image_mean_dice, best: 0.8975 (nnU-Net)}
      - {score: classes.posterior.image_mean_dice, best: 0.8807 (nnU-Net)}
      - {score: image_mean_hd95}
      - {score: image_mean_surface_dice}
    card: &card
      Data: >-
        208 scans of the Medical Segmentation Decathlon's hippocampus task (Antonelli et al. 2022), from
        Vanderbilt University Medical Center.
      Terms of use: The data is under CC BY-SA 4.0, and so are these weights.
      Limits: >-
        For research only, not for diagnosis. It takes T1-weighted MRI that is already cropped to one
        hippocampus, about 35×50×35 mm. It cannot find one in a scan of the whole head.
  vnet:
    label: V-Net
    config: vnet_hippocampus_fast
    figures: *figures
    card: *card
