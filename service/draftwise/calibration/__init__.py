"""Fitting the kernels' latency models to timed samples."""
