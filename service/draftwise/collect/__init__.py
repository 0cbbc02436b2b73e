"""The GPU kernel collector. It imports only the standard library, PyTorch and numpy."""
