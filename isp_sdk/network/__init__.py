"""BMTNet's architecture, its model file, and the engines that run it."""
