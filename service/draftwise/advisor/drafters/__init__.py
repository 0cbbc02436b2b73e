"""Resolve requested drafters to the candidates of a ranking."""
