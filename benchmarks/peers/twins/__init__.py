"""Our networks and losses, written as a PyTorch user would write them.

Each twin takes its original's config keys and creates its parameters in the same order, so that
both can start from the same weights. It returns a list of logits, one for two classes.
"""
