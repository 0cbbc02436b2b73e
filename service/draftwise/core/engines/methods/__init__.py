"""Each engine's speculation methods: one table of names and version gates, and its lookups."""
