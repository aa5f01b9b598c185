title: Hippocampi, with a person's two sides kept together
summary: >-
  Cases 2k−1 and 2k seem to be one person's two sides, which nnU-Net's folds separate. Here they stay in
  one fold. Its test scans are therefore others, and the difference holds that of the two samples too.
arms:
  v2net:
    label: V2-Net
    config: v2net_hippocampus_fast
    opts: [cross_validation.group_by=auto]
    figures:
      - {score: classes.anterior.image_mean_dice}
      - {score: classes.posterior.image_mean_dice}
