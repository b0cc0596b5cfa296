"""Models of p(evidence | true class), and their fit by EM."""
