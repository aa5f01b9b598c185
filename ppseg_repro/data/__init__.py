"""Data sets and transforms. Importing this package registers them with PaddleSeg."""

import cv2

from ppseg_repro.data import bsds, colour, geometry, own, saliency, scenes, tongues, vessels

__all__ = ["bsds", "colour", "geometry", "own", "saliency", "scenes", "tongues", "vessels"]

# A sample is too small to split over threads, and OpenCV's pool would compete with the model's.
cv2.setNumThreads(0)
