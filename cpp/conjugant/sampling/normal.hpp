// The normal conditional. Like every block, it gives a draw, or its mode when there is no stream,
// so that Gibbs sampling and iterated conditional modes share their algebra.
#pragma once

#include <optional>

#include "conjugant/math/triangular.hpp"
#include "conjugant/random/stream.hpp"

namespace conjugant {

template <class T>
using MaybeStream = std::optional<Stream<T>>;

// x ~ N(P⁻¹ h, P⁻¹), given P in the storage of `precision`, h in x, and standard normals or zeros.
template <class T>
void normal_conditional(const CholeskyFactor<T>& precision, T* x, const T* noise) {
  const Index n = precision.lower.rows;
  precision.factor();
  for (Index i = 0; i < n; ++i)
    x[i] = (x[i] - dot(&precision.lower(i, 0), x, i)) * precision.inverse_diagonal[i];
  for (Index i = 0; i < n; ++i) x[i] += noise[i];
  precision.solve_transposed(x);
}

}  // namespace conjugant
