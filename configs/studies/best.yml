title: Our best recipes
summary: >-
  Short recipes for a CPU, chosen on validation data. Vessel scores are inside the field of view
  unless they say otherwise. "Best published" edge figures use BSDS500 alone and one scale.
arms:
  hed_cbam:
    label: HED-CBAM on BSDS500
    config: hed_cbam_bsds_fast
    full: hed_cbam_bsds
    threshold_from: hed_cbam_held_out
    scorings:
      multi_scale: ["test_config.scales=[0.5, 1.0, 1.5]", test_config.flip_horizontal=True]
    figures:
      - {score: ods, article: 0.787, best: "0.806 (BDCN, VGG16), 0.847 (SAUGE-L)"}
      - {score: ods, scoring: multi_scale}
      - {score: ois}
      - {score: ap}
    card:
      Data: BSDS500's 300 train and val photos (Arbeláez et al. 2011), from ImageNet VGG16 weights.
      Terms of use: BSDS500 and ImageNet are for non-commercial research and education.
      Limits: >-
        It marks object boundaries at the scale of 481×321 photos, to which a much larger photo is
        brought. With --own_scale such a photo gives finer and more cluttered edges.
  hed_cbam_short:
    label: HED-CBAM on BSDS500, shortened
    config: hed_cbam_bsds_fast
    opts: [iters=800]
    figures: [{score: ods, article: 0.787}]
  hed_cbam_held_out:
    label: HED-CBAM on BSDS500, without the val photos
    config: hed_cbam_bsds_fast
    opts: [iters=2000, train_dataset.mode=train]  # As many passes over each photo as hed_cbam.
    figures: [{score: ods}]
  drive:
    label: SD-UNet on DRIVE
    config: sd_unet_drive_fast
    full: sd_unet_drive
    figures:
      - {score: f1, best: "0.826 (SA-UNet), 0.832 (FSG-Net)"}
      - {score: whole_image.auc}
    card:
      Data: DRIVE's training photos (Staal et al. 2004).
      Terms of use: DRIVE is for research and education.
      Limits: &retinal >-
        For research only, not for diagnosis. It has seen a handful of fundus photos from one camera.
        Other photos are scaled so that the retina is about as wide as in its data set.
  stare:
    label: SD-UNet on STARE
    config: sd_unet_stare_fast
    full: sd_unet_stare
    figures: [{score: f1, best: "0.851 (FSG-Net, split not checked)"}]
    card:
      Data: The first ten photos of STARE (Hoover et al. 2000), with the labels "ah".
      Terms of use: STARE is for research.
      Limits: *retinal
  chase:
    label: SD-UNet on CHASE_DB1
    config: sd_unet_chase_fast
    full: sd_unet_chase
    figures: [{score: f1, best: 0.815 (SA-UNet)}]
    card:
      Data: The first ten children of CHASE_DB1 (Fraz et al. 2012), with the first observer's labels.
      Terms of use: CHASE_DB1 is for research, with credit to its authors.
      Limits: *retinal
  tongue:
    label: U-Net++ on tongues
    config: unetpp_tongue_fast
    full: unetpp_tongue
    figures:
      - {score: iou, article: 0.842 to 0.853, best: "0.985 (RCA-UNet, may count the background)"}
      - {score: dice, article: 0.908 to 0.920}
    card:
      Data: 210 photos of BioHit's tongue set.
      Terms of use: The tongue set is for research.
      Limits: >-
        For research only, not for diagnosis. All its photos come from one capture device with fixed
        light and pose, so expect much lower scores on photos from a phone. It needs colour.
  u2netp:
    label: U2-NETP, DUTS-TR to SOD
    config: u2netp_duts_fast
    full: u2netp_duts
    figures:
      - {score: max_f, article: 0.841, best: 0.861 (U2-Net)}
      - {score: mae, article: 0.124, best: 0.108 (U2-Net)}
    card:
      Data: DUTS-TR (Wang et al. 2017), whose photos come from ImageNet. Scored on SOD (Movahedi and Elder 2010).
      Terms of use: DUTS and ImageNet are for non-commercial research and education.
      Limits: >-
        A short run on small pictures, with coarse outlines and scores well below the authors'.
        For cut-outs, convert their released weights with import_u2net.
    full_card:
      Limits: It marks the one main subject of an everyday photo.
