"""Ways of reading the observations. `choosing` proposes each in turn."""
