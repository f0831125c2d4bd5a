"""From observations to states. Nothing here touches an environment."""
