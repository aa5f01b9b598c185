"""From trained weights to predictions, scores and exports."""
