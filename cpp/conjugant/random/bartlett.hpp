// Bartlett's decomposition: the triangular factor of a standard Wishart matrix.
#pragma once

#include "conjugant/math/triangular.hpp"
#include "conjugant/random/stream.hpp"

namespace conjugant {

// Which product of the lower-triangular B is Wishart(df, I). The second gives inverse Wishart
// draws their own lower factor: (B'B)⁻¹ = B⁻¹ B⁻ᵀ.
enum class Bartlett { b_bt, bt_b };

// smallest_df = df - (p - 1), the fewest degrees of freedom on the diagonal.
template <class T>
void draw_bartlett(Stream<T>& stream, const T& smallest_df, Bartlett order, const Matrix<T>& b) {
  const Index p = b.rows;
  stream.fill_normal(b.data, p * (p - 1) / 2);
  for (Index i = p - 1; i >= 0; --i) {  // spread the packed normals, last first
    for (Index j = p - 1; j > i; --j) b(i, j) = 0.0;
    for (Index j = i - 1; j >= 0; --j) b(i, j) = b[i * (i - 1) / 2 + j];
  }
  for (Index i = 0; i < p; ++i)
    b(i, i) = smallest_df + double(order == Bartlett::b_bt ? p - 1 - i : i);
  stream.replace_by_chi(b.data, p, p + 1);
}

}  // namespace conjugant
