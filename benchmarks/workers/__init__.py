"""Measurements that need a process of their own. Each prints one line of JSON."""

import ppseg_repro  # noqa: F401  It has to come before Paddle 2.6.
