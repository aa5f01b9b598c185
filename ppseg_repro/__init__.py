"""Four segmentation articles as PaddleSeg components, with their benchmarks."""
