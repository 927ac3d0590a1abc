#include "conjugant/math/covariance.hpp"

#include "conjugant/math/recurrence.hpp"

namespace conjugant {
namespace {

using Form = Covariance::Form;

template <bool Whiten, class Entry, class T>
void run_recurrence(const Matrix<const Entry> step, const Matrix<T> x) {
  using namespace recurrence;
  // A few columns at a time: their states stay in registers and hide each other's latency.
  constexpr int most = std::is_same_v<T, Wide> ? 1 : 4;
  for (Index j = 0; j < x.cols; j += most) {
    with_fixed<most>(std::min<Index>(most, x.cols - j), [&](auto cols) {
      T state[decltype(cols)::value];
      for (T& h : state) h = 0.0;
      for (Index i = 0; i < x.rows; ++i) {
        if (i % 65536 == 65535) check_interrupt();
        const Entry scale = Whiten ? 1.0 / step(i, noise) : step(i, noise);
        CONJUGANT_UNROLL
        for (int c = 0; c < decltype(cols)::value; ++c) {
          T& value = x(i, j + c);
          const T expected = step(i, read) * state[c];
          const T innovation = Whiten ? (value - expected) * scale : value;
          value = Whiten ? innovation : expected + scale * innovation;
          state[c] = step(i, decay) * state[c] + step(i, gain) * innovation;
        }
      }
    });
  }
}

}  // namespace

template <class T>
CovarianceFactor<T>::CovarianceFactor(Group<T>& group, const Covariance& covariance)
    : form_(covariance.form),
      values_(group, covariance.values),
      log_det_(group, covariance.log_det),
      arena_(group.arena) {}

template <class T>
template <class Entry>
const Entry* CovarianceFactor<T>::inverse_diagonal(const Matrix<const Entry>& values) {
  auto* inverse = static_cast<Entry*>(inverse_diagonal_);
  if (inverse && values_.is_shared()) return inverse;
  if (!inverse) inverse_diagonal_ = inverse = arena_.matrix<Entry>(values.rows).data;
  const Index stride = form_ == Form::diagonal ? 1 : values.rows + 1;
  for (Index i = 0; i < values.rows; ++i) inverse[i] = 1.0 / values[i * stride];
  return inverse;
}

template <class T>
void CovarianceFactor<T>::apply(const Matrix<T>& x, Fill fill, bool invert) {
  values_.visit([&]<class Entry>(const Matrix<const Entry>& values) CONJUGANT_LAMBDA {
    if (form_ == Form::recurrence) {
      invert ? run_recurrence<true>(values, x) : run_recurrence<false>(values, x);
    } else if (form_ == Form::diagonal) {
      const Entry* scale = invert ? inverse_diagonal(values) : values.data;
      for_each_entry(x, [x, scale](Index i, Index j) CONJUGANT_LAMBDA { x(i, j) *= scale[i]; });
    } else if (invert == (form_ == Form::cholesky)) {
      solve_lower(Triangle<Entry>{values.data, inverse_diagonal(values), values.rows}, x, fill);
    } else {
      multiply_lower(Triangle<Entry>{values.data, nullptr, values.rows}, x, fill);
    }
  });
}

template <class T>
void CovarianceFactor<T>::write_dense(const Matrix<T>& out) {
  if (form_ == Form::cholesky) return values_.visit([&](const auto& values) { copy(values, out); });
  set_identity(out);
  color(out, Fill::lower);
}

void apply_factor(const Covariance& covariance, const Stack& x, bool whiten, const Shape& batch,
                  double* out) {
  const Cost cost{x.size() + covariance.workspace(), covariance.operations(x.cols), x.cols == 1};
  for_each_group(batch, cost, [&]<class T>(Group<T>& group) {
    CovarianceFactor<T> factor(group, covariance);
    const Input<T> input(group, x);
    while (group.next()) {
      whiten ? factor.whiten(input.load()) : factor.color(input.load());
      group.store(input.values, out);
    }
  });
}

void expand_factor(const Stack& lower, double* out) {
  const Index n = lower.rows;
  for_each_group(lower.batch, {2 * n * n, double(n * n * n) / 6}, [&]<class T>(Group<T>& group) {
    const Input<T> input(group, lower);
    const Matrix<T> product = group.matrix(n, n);
    while (group.next()) {
      gram(input.load(), product, Fill::lower);
      mirror_lower(product);
      group.store(product, out);
    }
  });
}

#define INSTANTIATE(T) template class CovarianceFactor<T>;
CONJUGANT_FOR_EACH_NUMBER(INSTANTIATE)

}  // namespace conjugant
