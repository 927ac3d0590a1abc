"""From a model's spec and its data to a posterior, to draws or to a mode."""
