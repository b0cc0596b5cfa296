"""What tags and tokens share: a row's label is a set of typed spans of its units."""
