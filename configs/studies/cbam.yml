title: Does CBAM improve HED?
summary: >-
  The article's network, with its 1×1 fusion, on BSDS500. Both arms have our short recipe, and
  CBAM starts as the identity.
seeds: [0, 1, 2]
claims: [{better: hed_cbam, than: hed}]
arms:
  hed_cbam:
    label: HED-CBAM
    config: hed_cbam_bsds_fast
    opts: &recipe [model.decoder_channels=None, iters=2000, val_dataset=None]
    full: hed_cbam_bsds
    figures: [{score: ods, article: 0.787}]
  hed:
    label: HED
    config: hed_bsds_fast
    opts: *recipe
    full: hed_bsds
    figures: [{score: ods, article: 0.782}]
