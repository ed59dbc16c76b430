"""Simulation, training, export and evaluation."""
