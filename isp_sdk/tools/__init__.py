"""Whole jobs that are built on the API."""
