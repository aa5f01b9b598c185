"""Importing this module registers all our components with PaddleSeg."""

from ppseg_repro import data, losses, models
from ppseg_repro.backend import muon

__all__ = ["data", "losses", "models", "muon"]
