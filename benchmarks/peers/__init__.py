"""Scripts for the environment of the peers. Each prints one line of JSON."""
