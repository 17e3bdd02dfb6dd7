"""Each script is run from the root of the repository: `python -m bench.speed.engine`."""
