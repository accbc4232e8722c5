"""The built-in tasks, and the rows that each seed trains, selects and tests on."""
