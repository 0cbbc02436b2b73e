"""One module for each kernel kind, which builds the calls to time."""
