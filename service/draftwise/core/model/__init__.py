"""Model architectures, their sharding across GPUs, and the cost of a forward pass."""
