"""Parsers for the console output and result files of benchmark clients."""
