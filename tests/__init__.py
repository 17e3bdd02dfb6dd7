"""A package, so that the benchmarks can import the writer of test models and the drivers."""
