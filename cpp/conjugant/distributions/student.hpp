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

// The last term. It is -∞ or NaN where q/ν is above 1e300.
template <class T>
CONJUGANT_INLINE T student_decay(const T& df, const T& inverse_df, double p, const T& q) {
  const T ratio = q * inverse_df, decay = -0.5 * (df + p) * log1p_of_moderate(ratio);
  if (all(ratio < 1e300 && df < 1e290)) [[likely]]
    return decay;
  return select(df < 1e290, select(ratio < 1e300, decay, not_a_number), -0.5 * q);
}

// The √(ν / χ²) that turns a normal draw into a t draw.
template <class T>
T draw_student_stretch(Stream<T>& stream, const T& df) {
  const auto finite = df < infinity;
  return select(finite, sqrt(df) / stream.chi(select(finite, df, 1e6)), 1.0);
}

}  // namespace conjugant
