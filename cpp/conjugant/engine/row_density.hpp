// The predictive log-density of one row, given other rows. Filters and leave-one-out both use it.
//
// Given Σ, the row is normal with the covariance v Σ, where v = 1/weight + x'Vx. With e for its
// distance from the predicted mean, and ν and Ψ for the posterior of Σ without the row:
#pragma once

#include "conjugant/math/gamma.hpp"

namespace conjugant {

// For a known Σ. `distance` is e'Σ⁻¹e / v.
template <class T>
CONJUGANT_INLINE T normal_row_density(Index p, const T& log_v, const T& distance,
                                      const T& log_det) {
  return -0.5 * (double(p) * (log_two_pi + log_v) + distance + log_det);
}

// With Σ integrated out.
template <class T>
class StudentRowDensity {
 public:
  StudentRowDensity(Index p, const T& df)
      : p_(double(p)),
        df_(df),
        gammas_(log_multigamma_ratio<T>(0.5 * (df + (1 - p_)), 0.5 * p_, 1)) {}

  // `growth` is log(1 + e'Ψ⁻¹e / v), and `log_det` is log|Ψ| + growth, which is that with the row.
  CONJUGANT_INLINE T operator()(const T& log_v, const T& growth, const T& log_det) const {
    return gammas_ - 0.5 * (p_ * (log_pi + log_v) + df_ * growth + log_det);
  }

  const T& df() const { return df_; }

 private:
  double p_;
  T df_, gammas_;
};

}  // namespace conjugant
