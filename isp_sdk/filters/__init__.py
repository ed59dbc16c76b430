"""Pure picture arithmetic, which knows nothing of stages or files."""
