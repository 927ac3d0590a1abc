"""Bayesian source separation, as pure stages: recording → choice → chains → outcome → result."""
