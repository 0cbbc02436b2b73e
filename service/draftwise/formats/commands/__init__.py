"""Parse a user's launch command (`reader`) and edit it in place (`editor`)."""
