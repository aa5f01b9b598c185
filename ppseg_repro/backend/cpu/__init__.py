"""Fast CPU kernels on channels-last arrays. docs/cpu-kernels.md explains the design."""
