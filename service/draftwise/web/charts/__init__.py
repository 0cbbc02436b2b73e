"""SVG charts with coordinates in percent, so that they scale while the font size is fixed."""
