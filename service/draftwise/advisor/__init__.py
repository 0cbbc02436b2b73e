"""Resolve each request against the catalog, call the core, and build the response."""
