"""The potency of an insulin preparation, from six blood-sugar readings on each rabbit.

The data are simulated, on the design of Vølund (Biometrics 36, 1980): a standard and a test
preparation, each at two doses.
"""

import numpy as np

import conjugant as cj

TRUE_POTENCY, RABBITS_PER_GROUP = 0.9, 9

preparation = np.repeat(["standard", "test"], 2 * RABBITS_PER_GROUP)
dose = np.tile(np.repeat([0.75, 1.5], RABBITS_PER_GROUP), 2)
is_test = preparation == "test"
level, slope = np.array([[96, 55, 58, 70, 84, 94], [0, -14, -24, -30, -22, -10]])
expected = level + np.outer(np.log(dose * TRUE_POTENCY**is_test), slope)
sugar = expected + 8 * cj.MultivariateNormal(np.zeros(6), cj.Markov(0.7, size=6)).sample(
    len(dose), rng=1
)

print(f"Simulated data, with a true potency of {TRUE_POTENCY}\n")
print(cj.relative_potency(sugar, dose, preparation, standard="standard").summary())

# The same assay as a regression. Parallel lines make its last row, the interaction, zero.
fit = cj.Regression().update(np.c_[is_test, np.log(dose), is_test * np.log(dose)], sugar)
print("\n95% intervals of the interaction at each reading:")
print(np.round(fit["coef"].interval(0.95), 1)[:, -1])
