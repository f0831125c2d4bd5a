"""How states look: exactly, or as Gaussians in some features."""
