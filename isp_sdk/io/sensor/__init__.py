"""Sensor profiles: their values, their YAML, and what they do to a frame."""
