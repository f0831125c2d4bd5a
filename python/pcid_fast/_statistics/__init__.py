"""Statistics on decoded episodes, which every learner and verdict shares."""
