"""GPU datasheets, vendor platforms and peak rates."""
