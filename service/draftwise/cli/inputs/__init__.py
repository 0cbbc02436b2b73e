"""Read the inputs that command-line flags name: files, Hub ids and engine metrics."""
