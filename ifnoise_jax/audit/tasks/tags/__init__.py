"""Any number of tags a row."""
