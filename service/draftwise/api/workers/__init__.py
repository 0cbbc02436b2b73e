"""The process pool that serves heavy requests, so that they do not block the event loop."""
