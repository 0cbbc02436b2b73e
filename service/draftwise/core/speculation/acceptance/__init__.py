"""Acceptance length (AL) at each draft length, from published measurements or the request."""
