"""Bayesian source separation."""
