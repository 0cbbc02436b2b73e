"""The page at /: a form, and the service's answer as text and charts."""
