"""Read and edit the launch command that a request sends."""
