#include "conjugant/math/symmetric.hpp"

#include <mutex>

#include "conjugant/math/eigen.hpp"
#include "conjugant/math/elementary.hpp"
#include "conjugant/runtime/errors.hpp"
#include "conjugant/runtime/groups.hpp"

namespace conjugant {
namespace {

// An upper bound on the smallest eigenvalue of L L', and a close one when that eigenvalue is tiny.
double smallest_eigenvalue(const Matrix<double>& factor) {
  const EigenView upper = transposed_view(factor);
  VectorXd v = VectorXd::LinSpaced(factor.rows, 1, double(factor.rows)).array().sin();
  for (int step = 0; step < 3; ++step) {  // inverse iteration
    v.normalize();
    upper.transpose().triangularView<Eigen::Lower>().solveInPlace(v);
    upper.triangularView<Eigen::Upper>().solveInPlace(v);
  }
  return 1 / v.norm();
}

// A close look at one matrix, at unit diagonal. It returns only if the matrix can be used.
void examine(const std::string& subject, const Stack& matrix, bool was_factored) {
  const Index n = matrix.rows;
  Arena arena;
  const auto a = arena.matrix<double>(n, n);
  Reader(matrix, {}).load(0, 1, a.data);
  for_each_entry(a, [&](Index i, Index j) {
    if (!std::isfinite(a(i, j)))
      fail(subject, " must be finite, but entry [", i, ", ", j, "] is ", a(i, j));
  });
  const auto spread = arena.matrix<double>(n);
  for (Index i = 0; i < n; ++i) {
    if (a(i, i) < 0)
      fail(subject, " is indefinite: diagonal entry ", i, " is ", a(i, i),
           "; it must be positive definite");
    if (a(i, i) == 0)
      fail(subject, " is singular: diagonal entry ", i, " is 0; it must be positive definite");
    spread[i] = std::sqrt(a(i, i));
  }
  const CholeskyFactor<double> scaled(arena, arena.matrix<double>(n, n));
  const auto is_definite = [&](double shift) {
    for_each_entry(a, [&](Index i, Index j) {
      scaled.lower(i, j) = 0.5 * (a(i, j) + a(j, i)) / spread[i] / spread[j];
    });
    scaled.factor(shift);
    return scaled.lower(n - 1, n - 1) > 0;
  };
  const double rounding = 2 * double(n) * epsilon;
  const double smallest = was_factored && is_definite(0) ? smallest_eigenvalue(scaled.lower) : 0;
  const double tolerance =
      std::max(symmetry_tolerance, smallest > rounding ? rounding / smallest : 0);
  for_each_entry(a, [&](Index i, Index j) {
    if (std::abs(a(i, j) - a(j, i)) > std::min(tolerance, 0.01) * spread[i] * spread[j])
      fail(subject, " must be symmetric, but entry [", i, ", ", j, "] is ", a(i, j), " and entry [",
           j, ", ", i, "] is ", a(j, i));
  });
  if (smallest > rounding) return;
  if (is_definite(1e3 * rounding))
    fail(subject,
         " is singular: to rounding, one variable is a linear combination of the others; it must "
         "be positive definite");
  fail(subject, " is indefinite: it has a negative eigenvalue; it must be positive definite");
}

}  // namespace

template <class T>
MaskOf<T> fold_symmetric(const Matrix<T>& matrix) {
  T* const a = matrix.data;
  auto symmetric = T(0.0) == 0.0;
  const Index n = matrix.rows;
  for (Index i = 1; i < n; ++i) {
    for (Index j = 0; j < i; ++j) {
      T& below = a[i * n + j];
      T& above = a[j * n + i];
      if (any(below != above)) [[unlikely]] {
        const T gap = above - below, &row = a[i * n + i], &column = a[j * n + j];
        below += 0.5 * gap;
        // The smaller diagonal entry gives a stricter bound without square roots.
        if (any(abs(gap) > symmetry_tolerance * min(row, column)))
          symmetric = symmetric && abs(gap) <= symmetry_tolerance * sqrt(row) * sqrt(column);
      }
      above = 0.0;
    }
  }
  return symmetric;
}

void factor_positive_definite(const std::string& name, const Stack& matrices, bool is_precision,
                              double* factors, double* log_dets) {
  const Index n = matrices.rows;
  std::mutex mutex;
  std::vector<Index> doubtful;
  for_each_group(matrices.batch, {n * n, double(n * n * n) / 6}, [&]<class T>(Group<T>& group) {
    const Input<T> input(group, matrices);
    const CholeskyFactor<T> factor(group.arena, input.values);
    const Matrix<T> a = input.values, diagonal = group.matrix(n);
    while (group.next()) {
      input.load();
      // Σ⁻¹ = W'W with W lower is a Cholesky factorisation with the variables in reverse order.
      if (is_precision) std::reverse(a.data, a.data + n * n);
      for (Index i = 0; i < n; ++i) diagonal[i] = a(i, i);
      auto sound = fold_symmetric(a);
      factor.factor();
      sound = sound && a(n - 1, n - 1) > 0.0;
      for (Index i = 1; i < n; ++i) sound = sound && factor.pivots[i] > 1e-7 * diagonal[i];
      if (!all(sound)) {
        const std::lock_guard lock(mutex);
        for (Index i = 0; i < group.count; ++i)
          if (!lane(sound, i)) doubtful.push_back(group.first + i);
      }
      group.store((is_precision ? -2.0 : 2.0) * sum_of_logs(a.data, n, n + 1), log_dets);
      for (Index i = 0; is_precision && i < n; ++i)
        for (Index j = 0; j <= i && i + j < n - 1; ++j) std::swap(a(i, j), a(n - 1 - j, n - 1 - i));
      group.store(a, factors);
    }
  });
  std::sort(doubtful.begin(), doubtful.end());
  for (const Index item : doubtful) {
    check_interrupt();
    examine(name + at_batch_index(matrices.batch, item),
            Reader(matrices, matrices.batch).item(item), std::isfinite(log_dets[item]));
  }
}

#define INSTANTIATE(T) template MaskOf<T> fold_symmetric(const Matrix<T>&);
CONJUGANT_FOR_EACH_NUMBER(INSTANTIATE)

}  // namespace conjugant
