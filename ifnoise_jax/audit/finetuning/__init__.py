"""Training a run's pretrained encoder on all its evidence."""
