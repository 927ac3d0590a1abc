#include "conjugant/math/orthogonal.hpp"

#include "conjugant/runtime/groups.hpp"

namespace conjugant {

template <class T>
void absorb_by_reflections(const Matrix<T>& lower, const Matrix<T>& z) {
  const Index count = z.cols;
  for (Index j = 0; j < lower.rows; ++j) {
    if (j % 32 == 31) check_interrupt();
    // Reflect (Lⱼⱼ, zⱼ) onto (-norm, 0) with the vector (head, zⱼ), then flip the sign of column j.
    const T* const pivot = &z(j, 0);
    const T norm = sqrt<T>(square(lower(j, j)) + dot(pivot, pivot, count)),
            head = lower(j, j) + norm;
    // Past the rank of z, each column holds only the rounding of the last, until that underflows.
    const T weight = select(norm * head > 1e-305, 1.0 / (norm * head), 0.0);
    lower(j, j) = norm;
    for (Index i = j + 1; i < lower.rows; ++i) {
      T* const row = &z(i, 0);
      const T along = (head * lower(i, j) + dot(pivot, row, count)) * weight;
      lower(i, j) = along * head - lower(i, j);
      for (Index k = 0; k < count; ++k) row[k] -= along * pivot[k];
    }
  }
}

template <class T>
void absorb_by_rotations(const Matrix<T>& factor, const Matrix<T>& columns, Fill fill, T* added) {
  const Index n = factor.rows, lower_stride = factor.col_stride, z_stride = columns.col_stride;
  for (Index j = 0; j < n; ++j) {
    if (j % 32 == 31) check_interrupt();
    const Index count = fill == Fill::lower
                            ? std::min(j + 1 + std::max<Index>(columns.cols - n, 0), columns.cols)
                            : columns.cols;
    T* __restrict const column = factor.data + j * lower_stride;
    // A power of two keeps the squares in range. The running sum is all that links the rotations.
    T largest = column[j], scale = 1.0, gain = 0.0;
    for (Index k = 0; k < count; ++k) largest = max(largest, abs(columns(j, k)));
    const bool is_scaled = !all((largest > 1e-100 || largest == 0.0) && largest < 1e100);
    if (is_scaled)
      scale = select(largest > 1e-100, select(largest < 1e100, 1.0, 0x1p-600), 0x1p600);
    T norm = scale * column[j];
    const T start = norm * norm;
    for (Index k = 0; k < count; ++k) {
      T* __restrict const z = columns.data + k * z_stride;
      const T pivot = scale * z[j];
      gain += pivot * pivot;
      const auto idle = pivot == 0.0 || start + gain < 1e-290;
      if (all(idle)) continue;
      const T grown = sqrt<T>(start + gain), inverse = 1.0 / grown;
      const T cosine = select(idle, 1.0, norm * inverse), sine = select(idle, 0.0, pivot * inverse);
      norm = select(idle, norm, grown);
      for (Index i = j + 1; i < n; ++i) {
        const T old = column[i], other = z[i];
        column[i] = cosine * old + sine * other;
        z[i] = cosine * other - sine * old;
      }
    }
    column[j] = is_scaled ? norm / scale : norm;
    if (added) added[j] = is_scaled ? gain / scale / scale : gain;
  }
}

void lower_roots(const Stack& z, double* out) {
  const Index n = z.rows;
  for_each_group(z.batch, {z.size() + n * n, 4.0 * double(n * z.size())},
                 [&]<class T>(Group<T>& group) {
                   const Input<T> input(group, z);
                   const Matrix<T> lower = group.matrix(n, n);
                   while (group.next()) {
                     fill(lower, 0.0);
                     absorb_by_reflections(lower, input.load());
                     group.store(lower, out);
                   }
                 });
}

#define INSTANTIATE(T)                                                     \
  template void absorb_by_reflections(const Matrix<T>&, const Matrix<T>&); \
  template void absorb_by_rotations(const Matrix<T>&, const Matrix<T>&, Fill, T*);
CONJUGANT_FOR_EACH_NUMBER(INSTANTIATE)

}  // namespace conjugant
