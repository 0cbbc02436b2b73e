"""Speculative decoding: drafters, draft token counts and acceptance."""
