"""Text, YAML and argv types that track their source spans, so that they can be edited in place."""
