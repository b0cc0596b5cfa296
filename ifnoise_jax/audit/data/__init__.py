"""Rows with their votes, folds and copies."""
