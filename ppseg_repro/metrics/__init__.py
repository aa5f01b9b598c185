"""Scores for edges, masks and saliency. No Paddle."""
