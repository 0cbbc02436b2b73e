"""Reading the kernel tables of NVIDIA's aiconfigurator."""
