"""The model of microphones that hear each source with its own delays and echoes."""
