"""The density of the Earth, from the last 23 measurements of Henry Cavendish (1798)."""

import conjugant as cj

N, MEAN, SD = 23, 5.48348, 0.19042  # relative to water

print("With a known variance, and a prior from earlier experiments:")
model = cj.NormalModel(mean=cj.Normal(5.4, variance=0.01), variance=0.04)
print(model.update_from_summary(n=N, mean=MEAN).summary())

print("\nWith both parameters unknown, and vague priors:")
fit = cj.NormalModel().update_from_summary(n=N, mean=MEAN, scatter=(N - 1) * SD**2)
print(fit.summary())
print(f"\nP(density > 5.5) = {1 - fit['mean'].cdf(5.5):.2f}")
print("A further measurement: {:.2f} to {:.2f} (95%)".format(*fit.predictive().interval(0.95)))
