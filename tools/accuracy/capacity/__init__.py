"""Validation of the memory model against the KV cache sizes in engines' startup logs."""
