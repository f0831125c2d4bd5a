"""The adaptive learner. `rounds` is its loop."""
