"""Fits a sensor profile from captures, a part at a time."""
