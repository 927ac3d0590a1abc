"""The Normal models. Each dresses the one regression in `linear`."""
