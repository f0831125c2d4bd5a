"""What the next batch should do, or that it is time to stop. Start at `choosing`."""
