"""From counts to tables and to what is still worth trying. Nothing here sees an observation."""
