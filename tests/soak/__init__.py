"""The soak test: `python -m tests.soak --help`, from the root of the repository."""
