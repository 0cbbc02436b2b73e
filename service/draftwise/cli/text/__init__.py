"""Format answers for the terminal."""
