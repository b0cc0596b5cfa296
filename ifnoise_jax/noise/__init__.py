"""The noise model: out-of-fold logits and votes in; matrices, a posterior and verdicts out."""
