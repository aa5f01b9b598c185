"""Encoders: each returns a list of feature maps, from the finest to the coarsest."""
