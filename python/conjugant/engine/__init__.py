"""The conjugate engine: `Moments` and a `Prior` give a `Posterior`. It knows numbers alone."""
