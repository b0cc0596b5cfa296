"""A number for each row: a point of a scale, or a measurement."""
