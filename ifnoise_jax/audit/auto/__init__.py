"""The policy: folds, which learners are affordable, and their blend."""
