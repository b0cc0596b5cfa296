"""Whole runs, as the command line starts them: data in, a run folder out."""
