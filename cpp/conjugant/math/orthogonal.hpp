// Updates of a lower-triangular factor by orthogonal transformations: L L' ← L L' + Z Z'.
// This is the QR factorisation of [L Z]', and as accurate. The diagonal of L stays non-negative.
#pragma once

#include "conjugant/math/triangular.hpp"
#include "conjugant/runtime/stack.hpp"

namespace conjugant {

// By Householder reflections: the fast way for many columns of like size. z is row-major, and lost.
template <class T>
void absorb_by_reflections(const Matrix<T>& lower, const Matrix<T>& z);

// By Givens rotations, which stay accurate when L and z differ wildly in size. Both are
// column-major, and z is lost. added[j] gets the growth of Lⱼⱼ², without cancellation. With
// Fill::lower, a z wider than L has its extra columns first. With Fill::upper, z is square and L
// starts at 0.
template <class T>
void absorb_by_rotations(const Matrix<T>& lower, const Matrix<T>& z, Fill fill = Fill::full,
                         T* added = nullptr);

// The lower-triangular L with L L' = Z Z', for each item.
void lower_roots(const Stack& z, double* out);

}  // namespace conjugant
