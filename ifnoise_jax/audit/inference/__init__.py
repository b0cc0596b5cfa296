"""From predictions and evidence to a posterior, and from that to verdicts."""
