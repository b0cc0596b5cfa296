"""Networks, and trained models. Importing this folder loads none, so that predicting need not load JAX."""
