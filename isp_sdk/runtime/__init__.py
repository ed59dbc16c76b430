"""Runs exported models, without torch."""
