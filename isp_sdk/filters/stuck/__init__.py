"""Finds and repairs stuck pixels without a map."""
