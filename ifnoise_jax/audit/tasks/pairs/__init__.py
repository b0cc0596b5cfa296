"""A choice between two answers."""
