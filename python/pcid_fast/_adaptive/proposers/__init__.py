"""Ideas for changing the states or what levels share. The judge decides each."""
