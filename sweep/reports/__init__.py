"""Reports and comparisons, made from finished sweeps' folders alone."""
