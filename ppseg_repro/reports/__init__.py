"""Plots, tables and confidence intervals. No Paddle."""
