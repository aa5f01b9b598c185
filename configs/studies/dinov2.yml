title: Our models on a pretrained encoder
summary: >-
  These networks are ours, not the articles'. Their encoder, DINOv2, was pretrained on 142 million
  unlabelled images, which were not checked against these test sets. Of their rivals, NBED's encoder
  was pretrained on ImageNet with its labels, SAUGE's on Segment Anything's 11 million images with their
  masks, and U2-Net's on nothing. The edge models see only the labels of the set that they are tested on.
arms:
  bsds_fast:
    label: DINOv2 small on BSDS500
    config: dinov2_bsds_fast
    figures: [{score: ods, best: 0.838 (NBED)}, {score: ois}, {score: ap}]
    card: &boundaries
      Data: 280 of BSDS500's train and val photos (Arbeláez et al. 2011).
      Encoder: &small DINOv2 small (Oquab et al. 2023, Apache-2.0), which is downloaded on first use.
      Terms of use: BSDS500 is for non-commercial research and education.
      Limits: >-
        It marks object boundaries at the scale of 481×321 photos, to which a much larger photo is
        brought. For every visible edge, use dinov2_brind.
  bsds:
    label: DINOv2 base on BSDS500
    config: dinov2_bsds
    figures: [{score: ods, best: 0.847 (SAUGE-L)}, {score: ois}, {score: ap}]
    card:
      <<: *boundaries
      Encoder: &base DINOv2 base (Oquab et al. 2023, Apache-2.0), which is downloaded on first use.
  brind:
    label: DINOv2 small on BRIND
    config: dinov2_brind
    figures: [{score: ods}, {score: ois}, {score: ap}]
    card:
      Data: 280 of BSDS500's train and val photos, with BRIND's labels (Pu et al. 2021).
      Encoder: *small
      Terms of use: BSDS500 and BRIND are for non-commercial research and education.
      Limits: >-
        It marks edges of colour, light, shape and depth at the photo's own size. It has seen only
        small, sharp photos, so shrink a blurred or noisy one first.
  duts:
    label: DINOv2 base, DUTS-TR to SOD
    config: dinov2_duts
    figures:
      - {score: max_f, best: 0.861 (U2-Net)}
      - {score: mae, best: 0.108 (U2-Net)}
      - {score: relax_f, best: 0.613 (U2-Net)}
    card:
      Data: DUTS-TR (Wang et al. 2017), whose photos come from ImageNet. Scored on SOD (Movahedi and Elder 2010).
      Encoder: *base
      Terms of use: DUTS and ImageNet are for non-commercial research and education.
      Limits: >-
        It marks the main subjects of an everyday photo, which it sees at 256×256 pixels. Wires and
        single hairs are lost.
  tongue:
    label: DINOv2 small on tongues
    config: dinov2_tongue
    figures: [{score: iou, best: "0.985 (RCA-UNet, may count the background)"}, {score: dice}]
    card:
      Data: 210 photos of BioHit's tongue set.
      Encoder: *small
      Terms of use: The tongue set is for research.
      Limits: >-
        For research only, not for diagnosis. All its photos come from one capture device with fixed
        light and pose, so expect lower scores on photos from a phone.
