"""Fit the cost and the acceptance of training a draft head to published runs."""
