"""The model X ≈ mean + sources @ mixing.T + sensor noise, in which sound takes no time."""
