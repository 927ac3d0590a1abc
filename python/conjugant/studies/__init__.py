"""Simulation studies, and the calibration of models."""
