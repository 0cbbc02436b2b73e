"""One module per kernel type, with its shape and latency model. `timer` evaluates them."""
