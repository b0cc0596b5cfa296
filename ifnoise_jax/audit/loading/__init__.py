"""A user's data, read whole by its task."""
