"""The HTTP layer: it translates requests to calls of `advisor` and `store`, and errors to
problems.
"""
