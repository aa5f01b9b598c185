"""Optimisers, as PaddleSeg components."""

from ppseg_repro.optimizers.muon import Muon

__all__ = ["Muon"]
