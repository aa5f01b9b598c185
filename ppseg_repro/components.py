"""Importing this module registers all our components with PaddleSeg."""

from ppseg_repro import data, losses, models, optimizers

__all__ = ["data", "losses", "models", "optimizers"]
