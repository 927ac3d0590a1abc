// The four O(n³) operations on which every kernel is built. On lanes they are register-tiled
// loops (triangular_lanes.cpp); on plain doubles they are those or Eigen's (triangular_eigen.cpp).
#pragma once

#include "conjugant/math/elementary.hpp"
#include "conjugant/runtime/arena.hpp"
#include "conjugant/runtime/lookahead.hpp"

namespace conjugant {

// `lower` promises zeros above the diagonal, which saves two thirds of the work. Only rotations
// gain from `upper`.
enum class Fill { full, lower, upper };

// A lower-triangular matrix, row-major, whose entries are numbers or doubles shared by all lanes.
template <class Entry>
struct Triangle {
  const Entry* entries;
  const Entry* inverse_diagonal;  // only solve_lower reads it
  Index size;                     // or more, for a block of a larger one

  CONJUGANT_INLINE const Entry& operator()(Index i, Index j) const { return entries[i * size + j]; }
};

// x ← L⁻¹ x.
template <class Entry, class T>
void solve_lower(const Triangle<Entry>& l, const Matrix<T>& x, Fill fill = Fill::full);

// x ← L x.
template <class Entry, class T>
void multiply_lower(const Triangle<Entry>& l, const Matrix<T>& x, Fill fill = Fill::full);

// The lower triangle of the row-major `out` ← x x'. Entries above the diagonal may be overwritten.
template <class T>
void gram(const Matrix<T>& x, const Matrix<T>& out, Fill fill = Fill::full,
          Lookahead* ahead = nullptr);

// Overwrites the lower triangle of the row-major a with L, where L L' = a + shift · I, and leaves
// the upper one alone. pivots[i] = Lᵢᵢ² - shift, without the rounding of that subtraction.
// The last diagonal entry of L is NaN in the lanes that are not positive definite.
template <class T>
void cholesky(const Matrix<T>& a, T* inverse_diagonal, T* pivots, double shift = 0);

template <>
void solve_lower(const Triangle<double>&, const Matrix<double>&, Fill);
template <>
void multiply_lower(const Triangle<double>&, const Matrix<double>&, Fill);
template <>
void gram(const Matrix<double>&, const Matrix<double>&, Fill, Lookahead*);
template <>
void cholesky(const Matrix<double>&, double*, double*, double);

// Σ a[i] b[i].
template <class T, class Entry>
CONJUGANT_INLINE T dot(const T* a, const Entry* b, Index count) {
  constexpr int chains = lane_count<Wide> / lane_count<T>;  // independent sums hide the latency
  T sums[chains];
  for (T& sum : sums) sum = 0.0;
  Index i = 0;
  for (; i + chains <= count; i += chains) {
    CONJUGANT_UNROLL
    for (int k = 0; k < chains; ++k) sums[k] += a[i + k] * b[i + k];
  }
  T total = sums[0];
  if (i > 0) {
    CONJUGANT_UNROLL
    for (int k = 1; k < chains; ++k) total += sums[k];
  }
  for (; i < count; ++i) total += a[i] * b[i];
  return total;
}

// The sum of squares of a matrix without gaps.
template <class T>
CONJUGANT_INLINE T squared_norm(const Matrix<T>& x) {
  return dot(x.data, x.data, x.size());
}

// Room for a Cholesky factor and what comes with it.
template <class T>
struct CholeskyFactor {
  CholeskyFactor(Arena& arena, const Matrix<T>& storage)
      : lower(storage),
        inverse_diagonal(arena.matrix<T>(storage.rows).data),
        pivots(arena.matrix<T>(storage.rows).data) {}

  CholeskyFactor(const Matrix<T>& storage, T* inverses, T* squares)
      : lower(storage), inverse_diagonal(inverses), pivots(squares) {}

  // The same memory, for a smaller matrix.
  CholeskyFactor of_size(Index n) const {
    return {{lower.data, n, n, n, 1}, inverse_diagonal, pivots};
  }

  void factor(double shift = 0) const { cholesky(lower, inverse_diagonal, pivots, shift); }
  // For a `lower` that is already a factor.
  void invert_diagonal() const {
    for (Index i = 0; i < lower.rows; ++i) inverse_diagonal[i] = 1.0 / lower(i, i);
  }
  Triangle<T> triangle() const { return {lower.data, inverse_diagonal, lower.rows}; }

  // x ← L⁻ᵀ x, for one contiguous vector.
  void solve_transposed(T* x) const {
    for (Index i = lower.rows - 1; i >= 0; --i) {
      const T value = x[i] *= inverse_diagonal[i];
      for (Index j = 0; j < i; ++j) x[j] -= lower(i, j) * value;
    }
  }
  // out ← L⁻¹.
  void write_inverse(const Matrix<T>& out) const {
    set_identity(out);
    solve_lower(triangle(), out, Fill::lower);
  }
  T log_det() const { return 2.0 * sum_of_logs(lower.data, lower.rows, lower.rows + 1); }

  const Matrix<T> lower;
  T* const inverse_diagonal;
  T* const pivots;
};

}  // namespace conjugant
