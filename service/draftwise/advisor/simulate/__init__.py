"""POST /simulate."""
