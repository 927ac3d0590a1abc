#include "conjugant/math/log_det.hpp"

#include <algorithm>

#include "conjugant/math/elementary.hpp"
#include "conjugant/math/orthogonal.hpp"

namespace conjugant {
namespace {

// Forms no squares, so nothing cancels or overflows.
template <class T>
double log_det_by_rotations(const Matrix<T>& z, Index item, double shrink) {
  Arena arena;
  const auto columns = arena.matrix<double>(z.cols, z.rows).transposed();
  const auto lower = arena.zeros<double>(z.rows, z.rows).transposed();
  copy_lane(z, item, columns);
  for (Index i = 0; i < z.rows; ++i) lower(i, i) = shrink;
  absorb_by_rotations(lower, columns);
  return 2 * (sum_of_logs(lower.data, z.rows, z.rows + 1) - double(z.rows) * std::log(shrink));
}

}  // namespace

template <class T>
LogDetIdentityPlusGram<T>::LogDetIdentityPlusGram(Arena& arena, Index rows, Index cols)
    : factor_(arena, arena.zeros<T>(std::min(rows, cols), std::min(rows, cols))),
      diagonal_(arena.matrix<T>(std::min(rows, cols))) {}

template <class T>
T LogDetIdentityPlusGram<T>::operator()(const Matrix<T>& matrix, double shrink) const {
  const Matrix<T> z =
      matrix.rows <= matrix.cols ? matrix : matrix.transposed();  // |I + ZZ'| = |I + Z'Z|
  const Index n = z.rows;
  gram(z, factor_.lower);
  for (Index i = 0; i < n; ++i) diagonal_[i] = factor_.lower(i, i);
  factor_.factor(1.0);
  T total = 0.0;
  auto sound = T(shrink) == 1.0;
  for (Index first = 0; first < n; first += 8) {
    T excess = 0.0;  // Π (1 + pivot) - 1
    for (Index i = first; i < std::min(n, first + 8); ++i) {
      const T pivot = factor_.pivots[i];
      excess += pivot + excess * pivot;
      sound = sound && diagonal_[i] < 1e4 * pivot + 1e4;  // at most four digits cancelled
    }
    total += log1p(excess);
  }
  sound = sound && total < infinity;
  if (all(sound)) return total;
  for (Index item = 0; item < lane_count<T>; ++item)
    if (!lane(sound, item)) lanes(total)[item] = log_det_by_rotations(z, item, shrink);
  return total;
}

#define INSTANTIATE(T) template class LogDetIdentityPlusGram<T>;
CONJUGANT_FOR_EACH_NUMBER(INSTANTIATE)

}  // namespace conjugant
