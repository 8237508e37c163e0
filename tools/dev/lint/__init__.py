"""Checks of the project's own rules, which no general linter knows."""
