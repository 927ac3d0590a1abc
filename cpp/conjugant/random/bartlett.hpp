// Bartlett's decomposition: the triangular factor of a standard Wishart matrix.
#pragma once

#include "conjugant/math/triangular.hpp"
#include "conjugant/random/stream.hpp"

namespace conjugant {

// Which product of the lower-triangular B is Wishart(df, I). The second gives inverse Wishart
// draws their own lower factor: (B'B)⁻¹ = B⁻¹ B⁻ᵀ.
enum class Bartlett { b_bt, bt_b };

// smallest_df = df - (p - 1), the fewest degrees of freedom on the diagonal. b holds one or more
// p × p factors, one below the other; several at once fill the registers better.
template <class T>
void draw_bartlett(Stream<T>& stream, const T& smallest_df, Bartlett order, const Matrix<T>& b) {
  const Index p = b.cols, count = b.rows / p, below = p * (p - 1) / 2;
  stream.fill_normal(b.data, count * below);
  const T* normal = b.data + count * below;
  for (Index first = b.rows - p; first >= 0; first -= p) {  // spread the packed normals, last first
    for (Index i = p - 1; i >= 0; --i) {
      T* const row = &b(first + i, 0);
      for (Index j = p - 1; j > i; --j) row[j] = 0.0;
      row[i] = smallest_df + double(order == Bartlett::b_bt ? p - 1 - i : i);
      for (Index j = i - 1; j >= 0; --j) row[j] = *--normal;
    }
  }
  if (count == 1) return stream.replace_by_chi(b.data, p, p + 1);
  for (Index i = 0; i < p; ++i) stream.replace_by_chi(&b(i, i), count, p * p);
}

}  // namespace conjugant
