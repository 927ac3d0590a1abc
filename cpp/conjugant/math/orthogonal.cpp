#include "conjugant/math/orthogonal.hpp"

#include "conjugant/runtime/groups.hpp"

namespace conjugant {
namespace {

// √(a² + b²) for a >= 0, without overflow or underflow in the squares.
template <class T>
CONJUGANT_INLINE T hypotenuse(const T& a, const T& b) {
  const T sum = a * a + b * b;
  const auto safe = sum > 1e-290 && sum < 1e290;
  if (all(safe)) return sqrt(sum);
  const T scale = select(safe, 1.0, select(sum < 1.0, 0x1p600, 0x1p-600));
  return sqrt<T>(select(safe, sum, square<T>(scale * a) + square<T>(scale * b))) / scale;
}

}  // namespace

template <class T>
void absorb_by_reflections(const Matrix<T>& lower, const Matrix<T>& z) {
  const Index count = z.cols;
  for (Index j = 0; j < lower.rows; ++j) {
    if (j % 32 == 31) check_interrupt();
    // Reflect (Lⱼⱼ, zⱼ) onto (-norm, 0) with the vector (head, zⱼ), then flip the sign of column j.
    const T* const pivot = &z(j, 0);
    const T norm = sqrt<T>(square(lower(j, j)) + dot(pivot, pivot, count)),
            head = lower(j, j) + norm;
    const T weight = select(norm > 0.0, 1.0 / (norm * head), 0.0);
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
void absorb_by_rotations(const Matrix<T>& lower, const Matrix<T>& z) {
  for (Index k = 0; k < z.cols; ++k) {
    if (k % 64 == 63) check_interrupt();
    for (Index j = 0; j < lower.rows; ++j) {
      const T pivot = z(j, k);
      const auto idle = pivot == 0.0;
      if (all(idle)) continue;
      const T norm = hypotenuse(lower(j, j), pivot);
      const T cosine = select(idle, 1.0, lower(j, j) / norm),
              sine = select(idle, 0.0, pivot / norm);
      lower(j, j) = select(idle, lower(j, j), norm);
      for (Index i = j + 1; i < lower.rows; ++i) {
        const T old = lower(i, j);
        lower(i, j) = cosine * old + sine * z(i, k);
        z(i, k) = cosine * z(i, k) - sine * old;
      }
    }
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
  template void absorb_by_rotations(const Matrix<T>&, const Matrix<T>&);
CONJUGANT_FOR_EACH_NUMBER(INSTANTIATE)

}  // namespace conjugant
