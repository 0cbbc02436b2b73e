"""Other people's formats, read into the core's values."""
