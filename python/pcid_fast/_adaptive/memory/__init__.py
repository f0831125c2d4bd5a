"""States that look alike and differ by their history, and exploring by routes through them."""
