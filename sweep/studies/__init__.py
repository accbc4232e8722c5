"""A paper's table or figure as one job: a matrix of sweeps, and what to draw from them."""
