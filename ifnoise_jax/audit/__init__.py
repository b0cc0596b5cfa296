"""The audit of a data set's labels: the ranking, its files and the report."""
