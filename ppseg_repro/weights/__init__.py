"""Finding, fetching, reading and writing weights."""
