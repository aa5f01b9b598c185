"""Studies of arms and seeds: their files, runs, records, results page and model cards."""
