"""From a table and the user's flags to features, votes, groups and predictions."""
