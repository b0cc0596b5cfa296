"""Survey sampling: which rows to ask about, and what their answers measure."""
