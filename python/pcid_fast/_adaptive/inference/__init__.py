"""Which state an episode is in, given its symbols and actions. `protocol` says what a kind must do."""
