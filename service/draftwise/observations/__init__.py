"""Learn from benchmark runs, and diagnose them."""
