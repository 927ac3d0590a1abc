// Tail probabilities and quantiles of the standard gamma, Beta and t distributions. A quantile is
// asked for by both of its tails, of which the smaller is exact.
#pragma once

#include "conjugant/runtime/stack.hpp"

namespace conjugant {

// P(Y <= y) and P(Y > y) for Y ~ Gamma(a, 1).
void gamma_cdf(const Shape& batch, double* out, const Stack& y, const Stack& a);
void gamma_survival(const Shape& batch, double* out, const Stack& y, const Stack& a);
void gamma_quantile(const Shape& batch, double* out, const Stack& lower, const Stack& upper,
                    const Stack& a);

// The point lies `above` the support's lower end, and `below` its upper end.
void beta_cdf(const Shape& batch, double* out, const Stack& above, const Stack& below,
              const Stack& a, const Stack& b);
// The ratio of those two distances.
void beta_odds(const Shape& batch, double* out, const Stack& lower, const Stack& upper,
               const Stack& a, const Stack& b);

void student_cdf(const Shape& batch, double* out, const Stack& t, const Stack& df);
void student_quantile(const Shape& batch, double* out, const Stack& lower, const Stack& upper,
                      const Stack& df);

}  // namespace conjugant
