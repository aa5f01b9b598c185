title: The articles' recipes, shortened
summary: >-
  Each article's own config on one CPU core, with only its steps, batch and saving interval
  changed. The articles train for far longer. SD-UNet's article was available without its figures.
arms:
  hed_cbam:
    label: HED-CBAM on BSDS500
    config: hed_cbam_bsds
    opts: [iters=3600, batch_size=2, save_interval=1800]
    figures: [{score: ods, article: 0.787, beside: best/hed_cbam}]
  drive:
    label: SD-UNet on DRIVE
    config: sd_unet_drive
    opts: [iters=5200, batch_size=1, save_interval=650]
    figures: [{score: f1, beside: best/drive}]
  tongue:
    label: U-Net++ on tongues
    config: unetpp_tongue
    opts: [iters=450, batch_size=1, save_interval=150]
    figures: [{score: iou, article: 0.842 to 0.853, beside: best/tongue}]
  u2netp:
    label: U2-NETP, DUTS-TR to SOD
    config: u2netp_duts
    opts: [iters=1300, batch_size=4, save_interval=650]
    figures: [{score: max_f, article: 0.841, beside: best/u2netp}]
