"""The model of a deployment: kernels, steps, acceptance and serving. Pure functions, no I/O."""
