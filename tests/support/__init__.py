"""Code that several test files share. conftest.py holds the shared fixtures."""

import tools.dev  # noqa: F401, for the way to the package
