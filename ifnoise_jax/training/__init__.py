"""The one step and the one stage loop, with their sharding, feeding and checkpoints."""
