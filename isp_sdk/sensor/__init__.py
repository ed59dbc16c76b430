"""Sensor profiles, and what the samples themselves tell of a sensor."""
