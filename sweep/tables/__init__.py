"""Tables as people save them: reading them, finding their columns and writing them."""
