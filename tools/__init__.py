"""For users: `cli` and `fetch` are installed, and `example` is to be read. The rest is in `dev`."""
