"""The run folder, and the readers of its older formats."""
