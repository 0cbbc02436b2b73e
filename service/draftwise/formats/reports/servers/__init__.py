"""Parsers for server logs and Prometheus metrics."""
