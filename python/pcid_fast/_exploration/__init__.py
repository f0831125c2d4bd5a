"""The adaptive learner's loop: what it has stored, what it collects, and its checkpoints."""
