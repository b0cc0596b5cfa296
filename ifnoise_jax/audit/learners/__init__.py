"""Learners: features, a likelihood and folds in; out-of-fold logits and a fit that can be stored out."""
