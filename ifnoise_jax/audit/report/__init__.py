"""What a person reads: findings in words, the tables of verdicts, and the pages."""
