"""One file a stage: its parameters and its arithmetic."""
