"""Built-in models, GPUs, drafters, acceptance measurements and calibrations, with their sources."""
