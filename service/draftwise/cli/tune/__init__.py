"""`draftwise tune`: start engines, benchmark them and choose among the measured settings."""
