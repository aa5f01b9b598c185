title: Classical edge operators
summary: >-
  The operators that the HED-CBAM article reviews, on the 200 BSDS500 test images, with no
  setting fitted to the data. Canny is swept over its thresholds and needs no further NMS.
arms:
  roberts: {label: Roberts, config: roberts_bsds, figures: [{score: ods, best: 0.483}, {score: ois}]}
  prewitt: {label: Prewitt, config: prewitt_bsds, figures: &plain [{score: ods}, {score: ois}]}
  sobel: {label: Sobel, config: sobel_bsds, figures: [{score: ods, best: 0.539}, {score: ois}]}
  scharr: {label: Scharr, config: scharr_bsds, figures: *plain}
  laplace: {label: Laplace, config: laplace_bsds, figures: *plain}
  canny: {label: Canny, config: canny_bsds, figures: [{score: ods, best: 0.611}, {score: ois}]}
