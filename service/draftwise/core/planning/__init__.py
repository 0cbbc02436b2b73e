"""Evaluation of every candidate drafter at every draft length, and selection of the best."""
