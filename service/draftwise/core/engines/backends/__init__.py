"""Each engine's attention backends: their names, kernel families and defaults."""
