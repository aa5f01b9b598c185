"""Losses for hard and soft labels."""
