"""The adaptive learner. Start at `loop`, which joins perception, inference and exploration."""
