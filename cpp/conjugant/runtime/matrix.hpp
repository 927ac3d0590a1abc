// A view of a matrix whose entries are numbers of any lane type.
#pragma once

#include <algorithm>

#include "conjugant/runtime/lanes.hpp"
#include "conjugant/runtime/threads.hpp"

namespace conjugant {

template <class T>
struct Matrix {
  T* data = nullptr;
  Index rows = 0, cols = 0;
  Index row_stride = 0, col_stride = 1;  // one of the two is 1

  CONJUGANT_INLINE T& operator()(Index i, Index j) const {
    return data[i * row_stride + j * col_stride];
  }
  // Flat access, for a matrix without gaps.
  CONJUGANT_INLINE T& operator[](Index i) const { return data[i]; }
  Index size() const { return rows * cols; }

  Matrix transposed() const { return {data, cols, rows, col_stride, row_stride}; }
  Matrix block(Index i, Index j, Index height, Index width) const {
    return {data + i * row_stride + j * col_stride, height, width, row_stride, col_stride};
  }
};

// Calls f(i, j) for each entry of a, in the order of memory.
template <class T, class F>
CONJUGANT_INLINE void for_each_entry(const Matrix<T>& a, F f) {
  const Index rows = a.rows, cols = a.cols;
  if (a.col_stride == 1) {
    for (Index i = 0; i < rows; ++i)
      for (Index j = 0; j < cols; ++j) f(i, j);
  } else {
    for (Index j = 0; j < cols; ++j)
      for (Index i = 0; i < rows; ++i) f(i, j);
  }
}

template <class T>
void fill(Matrix<T> a, double value) {
  for_each_entry(a, [&](Index i, Index j) CONJUGANT_LAMBDA { a(i, j) = value; });
}

template <class From, class T>
void copy(Matrix<From> from, Matrix<T> to) {
  constexpr Index side = 64;  // a large transpose goes in squares that stay in the cache
  if (is_scalar<T> && (from.col_stride == 1) != (to.col_stride == 1) &&
      std::max(to.rows, to.cols) > side) {
    for (Index i = 0; i < to.rows; i += side) {
      if (to.size() > 1'000'000) check_interrupt();
      for (Index j = 0; j < to.cols; j += side) {
        const Index height = std::min(side, to.rows - i), width = std::min(side, to.cols - j);
        copy(from.block(i, j, height, width), to.block(i, j, height, width));
      }
    }
    return;
  }
  for_each_entry(to, [&](Index i, Index j) CONJUGANT_LAMBDA { to(i, j) = from(i, j); });
}

template <class T>
void set_identity(Matrix<T> a) {
  fill(a, 0.0);
  for (Index i = 0; i < a.rows; ++i) a(i, i) = 1.0;
}

// total += a, on and below the diagonal.
template <class T>
void add_lower(Matrix<T> a, Matrix<T> total) {
  for (Index i = 0; i < a.rows; ++i)
    for (Index j = 0; j <= i; ++j) total(i, j) += a(i, j);
}

// Copies the lower triangle over the upper one.
template <class T>
void mirror_lower(Matrix<T> a) {
  for (Index i = 0; i < a.rows; ++i)
    for (Index j = i + 1; j < a.cols; ++j) a(i, j) = a(j, i);
}

// out ← a b, or out += a b. For small matrices: it keeps only a few sums of one row in registers.
template <class T>
void multiply(Matrix<T> a, Matrix<T> b, Matrix<T> out, bool add = false) {
  constexpr int most = std::is_same_v<T, Wide> ? 1 : 6;
  for (Index j = 0; j < out.cols; j += most) {
    with_fixed<most>(std::min<Index>(most, out.cols - j), [&](auto cols) CONJUGANT_LAMBDA {
      for (Index i = 0; i < out.rows; ++i) {
        T sums[decltype(cols)::value];
        for (int c = 0; c < cols; ++c) sums[c] = add ? out(i, j + c) : 0.0;
        CONJUGANT_UNROLL_BY(1)
        for (Index k = 0; k < a.cols; ++k)
          for (int c = 0; c < cols; ++c) sums[c] += a(i, k) * b(k, j + c);
        for (int c = 0; c < cols; ++c) out(i, j + c) = sums[c];
      }
    });
  }
}

// The values of one item.
template <class T>
void copy_lane(Matrix<T> from, Index item, Matrix<double> to) {
  for_each_entry(to, [&](Index i, Index j) { to(i, j) = lane(from(i, j), item); });
}

}  // namespace conjugant
