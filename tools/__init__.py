"""Python tools for downloads, tests and benchmarks. Run them from the repository root."""
