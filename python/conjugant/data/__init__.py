"""Reads all that users pass in, with its labels: arrays, frames, formulas and Dask collections."""
