"""Which state an episode is in, given its symbols and actions. Start at `protocol`."""
