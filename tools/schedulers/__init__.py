"""Comparison of the simulator with the schedulers of vLLM and SGLang."""
