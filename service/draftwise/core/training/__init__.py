"""The cost of training a draft head, and the acceptance that it reaches."""
