"""Published runs, the fit of engine overheads to them, and the prediction errors."""
