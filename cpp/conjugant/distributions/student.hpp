// What the scalar and the multivariate t share. With q the squared Mahalanobis distance,
//
//   log p = log Γ((ν + p)/2) - log Γ(ν/2) - p/2 log νπ - ½ log|Σ| - (ν + p)/2 log(1 + q/ν),
//
// which is the normal density at ν = ∞.
#pragma once

#include "conjugant/distributions/family.hpp"
#include "conjugant/math/gamma.hpp"

namespace conjugant {

template <class T>
T student_constant(const T& df, double p) {
  return log_gamma_ratio<T>(0.5 * df, 0.5 * p) - 0.5 * p * log_two_pi;
}

// The last term. It is -∞ or NaN where q/ν overflows.
template <class T>
CONJUGANT_INLINE T student_decay(const T& df, double p, const T& q) {
  return -0.5 * select(df < infinity, (df + p) * log1p<T>(q / df), q);
}

// The √(ν / χ²) that turns a normal draw into a t draw.
template <class T>
T draw_student_stretch(Stream<T>& stream, const T& df) {
  const auto finite = df < infinity;
  return select(finite, sqrt(df) / stream.chi(select(finite, df, 1e6)), 1.0);
}

}  // namespace conjugant
