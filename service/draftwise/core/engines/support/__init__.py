"""What each release of an engine loads: names from its registry, and rules from its source."""
