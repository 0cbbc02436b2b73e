"""Evaluate the deployments of an inventory file, and report on them together."""
