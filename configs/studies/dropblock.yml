title: Does DropBlock beat no dropout and ordinary dropout?
summary: >-
  The article's network, loss and drop rates, without batch norm, on 128×128 crops of DRIVE. Scores
  are inside the field of view.
seeds: [0, 1, 2]
claims:
  - {better: sd_unet, than: unet}
  - {better: sd_unet, than: unet_dropout}
arms:
  sd_unet:
    label: SD-UNet
    config: ../_base_/dropblock_study.yml
    full: sd_unet_drive
    figures: &figures [{score: f1}, {score: whole_image.auc}]
  unet:
    label: UNet
    config: ../_base_/dropblock_study.yml
    opts: [model.regulariser=none]
    full: unet_drive
    figures: *figures
  unet_dropout:
    label: UNet with dropout
    config: ../_base_/dropblock_study.yml
    opts: [model.regulariser=dropout]
    full: unet_dropout_drive
    figures: *figures
