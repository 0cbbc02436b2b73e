"""Maintainer programs that regenerate built-in data and docs. They are not in the wheel."""
