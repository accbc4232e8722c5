"""Everything around the trials: commands, data, search, selection, tracking and results."""
