// Turns symmetric positive-definite matrices into their factors, and says why when it cannot.
#pragma once

#include <string>

#include "conjugant/math/triangular.hpp"
#include "conjugant/runtime/stack.hpp"

namespace conjugant {

// The largest |aᵢⱼ - aⱼᵢ| / √(aᵢᵢ aⱼⱼ) that always passes for rounding, as in float32. A parameter
// may have more if it is so ill-conditioned that inverting a matrix would leave as much.
inline constexpr double symmetry_tolerance = 1e-5;

// Moves the mean of a and a' into the lower triangle and zeroes the upper one. Returns the lanes
// that were symmetric to that tolerance.
template <class T>
MaskOf<T> fold_symmetric(const Matrix<T>& a);

// Factors a point in place. The factor ends in NaN unless it is symmetric positive definite.
template <class T>
CONJUGANT_INLINE void factor_point(const CholeskyFactor<T>& c) {
  const MaskOf<T> symmetric = fold_symmetric(c.lower);
  if (!all(symmetric)) c.lower[0] = select(symmetric, c.lower[0], not_a_number);
  c.factor();
}

// Writes the lower factor L of each matrix Σ = L L', and log|Σ|. With is_precision, the matrices
// are Σ⁻¹ and the factor written is L⁻¹. Fails, naming the first bad item and its fault.
void factor_positive_definite(const std::string& name, const Stack& matrices, bool is_precision,
                              double* factors, double* log_dets);

}  // namespace conjugant
