"""Measures each fast path beside its peer. Run `python -m benchmarks --help`."""
