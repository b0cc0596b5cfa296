"""Label models that a jitted step learns a batch at a time."""
