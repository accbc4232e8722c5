"""Speed, as ratios to other ways of doing the same work."""
