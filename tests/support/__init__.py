"""Code that several test files share. conftest.py holds the shared fixtures."""
