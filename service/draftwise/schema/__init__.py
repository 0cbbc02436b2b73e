"""The request and answer types, each defined once for every caller."""
