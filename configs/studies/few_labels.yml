title: How many labelled photos does a model need?
summary: >-
  The two tongue recipes on more and more of the training photos, cut to two CPU minutes (DINOv2) and
  to one (U-Net++), which is too short for U-Net++ to use them all.
  Each run is scored as it ends, so no validation photo chooses a checkpoint.
arms:
  dinov2_5:
    {label: "DINOv2 small, 5 photos", series: DINOv2 small, config: dinov2_tongue, figures: &iou [{score: iou}],
     opts: [iters=300, save_interval=300, train_dataset.limit=5]}
  dinov2_10:
    {label: "DINOv2 small, 10 photos", series: DINOv2 small, config: dinov2_tongue, figures: *iou,
     opts: [iters=300, save_interval=300, train_dataset.limit=10]}
  dinov2_50:
    {label: "DINOv2 small, 50 photos", series: DINOv2 small, config: dinov2_tongue, figures: *iou,
     opts: [iters=300, save_interval=300, train_dataset.limit=50]}
  dinov2_210:
    {label: "DINOv2 small, 210 photos", series: DINOv2 small, config: dinov2_tongue, figures: *iou,
     opts: [iters=300, save_interval=300]}
  unetpp_5:
    {label: "U-Net++, 5 photos", series: U-Net++, config: unetpp_tongue_fast, figures: *iou,
     opts: [iters=400, save_interval=400, train_dataset.limit=5]}
  unetpp_10:
    {label: "U-Net++, 10 photos", series: U-Net++, config: unetpp_tongue_fast, figures: *iou,
     opts: [iters=400, save_interval=400, train_dataset.limit=10]}
  unetpp_50:
    {label: "U-Net++, 50 photos", series: U-Net++, config: unetpp_tongue_fast, figures: *iou,
     opts: [iters=400, save_interval=400, train_dataset.limit=50]}
  unetpp_210:
    {label: "U-Net++, 210 photos", series: U-Net++, config: unetpp_tongue_fast, figures: *iou,
     opts: [iters=400, save_interval=400]}
