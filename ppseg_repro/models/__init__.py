"""One network or block a file."""
