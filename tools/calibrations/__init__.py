"""Refitting the built-in calibrations from public kernel tables."""
