"""`auto`: the model, its regularisation and the amount of correction, chosen from the noisy labels alone."""
