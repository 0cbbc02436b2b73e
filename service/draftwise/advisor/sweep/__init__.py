"""POST /sweep."""
