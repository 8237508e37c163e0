"""The benchmarks. `make bench` runs them all; docs/internals/benchmarks.md gives the method."""
