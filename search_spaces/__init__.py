"""What to try: one YAML file per space, and the code that reads and expands them."""
