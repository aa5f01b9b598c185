"""Importing this module registers every model, loss, data set and transform with PaddleSeg."""

from ppseg_repro import data, losses, models

__all__ = ["data", "losses", "models"]
