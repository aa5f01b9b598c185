"""Data sets, transforms and downloads."""
