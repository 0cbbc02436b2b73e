"""POST /training."""
