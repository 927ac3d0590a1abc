// Turns symmetric positive-definite matrices into their factors, and says why when it cannot.
#pragma once

#include <string>

#include "conjugant/math/triangular.hpp"
#include "conjugant/runtime/stack.hpp"

namespace conjugant {

// The largest |aᵢⱼ - aⱼᵢ| / √(aᵢᵢ aⱼⱼ) that passes for rounding, as in float32 or an inverse.
inline constexpr double symmetry_tolerance = 1e-5;

// Moves the mean of a and a' into the lower triangle and zeroes the upper one. Lanes that are not
// symmetric get a NaN, on which their factorisation fails.
template <class T>
void fold_symmetric(const Matrix<T>& a);

// Writes the lower factor L of each matrix Σ = L L', and log|Σ|. With is_precision, the matrices
// are Σ⁻¹ and the factor written is L⁻¹. Fails, naming the first bad item and its fault.
void factor_positive_definite(const std::string& name, const Stack& matrices, bool is_precision,
                              double* factors, double* log_dets);

}  // namespace conjugant
