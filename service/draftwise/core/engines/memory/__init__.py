"""Each engine's allocation of GPU memory."""
