"""A file for each labelling tool."""
