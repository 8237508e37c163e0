"""The benchmarks. `make bench` runs them all, and docs/performance.md gives the method."""
