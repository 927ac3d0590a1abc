"""What the verbs of all models give back: draws, modes and their summaries."""
