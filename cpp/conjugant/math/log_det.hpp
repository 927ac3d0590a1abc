// log|I + Z Z'|, the heart of the t families and of the evidence.
#pragma once

#include "conjugant/math/triangular.hpp"
#include "conjugant/runtime/arena.hpp"

namespace conjugant {

// Keeps its relative accuracy when Z is tiny, and survives gross outliers and squares that
// overflow.
template <class T>
class LogDetIdentityPlusGram {
 public:
  LogDetIdentityPlusGram(Arena& arena, Index rows, Index cols);

  // The result for the Z given as z = shrink · Z.
  T operator()(const Matrix<T>& z, double shrink = 1) const;

 private:
  const CholeskyFactor<T> factor_;
  const Matrix<T> diagonal_;
};

}  // namespace conjugant
