"""Lookup drafters, replayed on logged tokens.

A lookup's draft depends only on the preceding text. So each algorithm drafts at every output
position at once, in arrays, and `steps` then visits the positions where a step would start.
"""
