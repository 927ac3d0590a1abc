// The two conditionals of Normal models. Each gives a draw, or its mode when there is no stream, so
// that Gibbs sampling and iterated conditional modes share their algebra.
#pragma once

#include <optional>

#include "conjugant/random/bartlett.hpp"

namespace conjugant {

template <class T>
using MaybeStream = std::optional<Stream<T>>;

// x ~ N(P⁻¹ h, P⁻¹), given P in the storage of `precision`, h in x, and standard normals or zeros.
template <class T>
void normal_conditional(const CholeskyFactor<T>& precision, T* x, const T* noise) {
  const Index n = precision.lower.rows;
  precision.factor();
  for (Index i = 0; i < n; ++i)
    x[i] = (x[i] - dot(&precision.lower(i, 0), x, i)) * precision.inverse_diagonal[i];
  for (Index i = 0; i < n; ++i) x[i] += noise[i];
  precision.solve_transposed(x);
}

// A covariance Σ, held as the lower-triangular W with Σ⁻¹ = W'W.
template <class T>
class CovarianceState {
 public:
  CovarianceState(Arena& arena, Index p)
      : scatter(arena, arena.zeros<T>(p, p)),
        whitener(arena, arena.zeros<T>(p, p)),
        precision(arena.zeros<T>(p, p)),
        work_(arena.zeros<T>(p, p)),
        bartletts_(arena.matrix<T>(p * (p <= 8 ? 8 : 1), p)) {}

  // Σ ← scatter / divisor.
  void set(const T& divisor) {
    unused_ = 0;
    scatter.factor();
    scatter.write_inverse(whitener.lower);
    rescale(1.0 / divisor);
  }

  // Σ ~ InverseWishart(df, scatter), whose mode is scatter / (df + mode_offset).
  void update(MaybeStream<T>& stream, const T& df, double mode_offset) {
    if (!stream) return set(df + mode_offset);
    scatter.factor();
    scatter.write_inverse(whitener.lower);
    const Index p = work_.rows;
    if (unused_ == 0 || any(df != bartlett_df_)) {
      draw_bartlett(*stream, T(df - double(p - 1)), Bartlett::bt_b, bartletts_);
      unused_ = bartletts_.rows / p, bartlett_df_ = df;
    }
    multiply_lower(Triangle<T>{&bartletts_(--unused_ * p, 0), nullptr, p}, whitener.lower,
                   Fill::lower);
    refresh();
  }

  // Σ ← c Σ.
  void rescale(const T& c) {
    const T factor = inverse_sqrt(c);
    for (Index e = 0; e < work_.size(); ++e) whitener.lower[e] *= factor;
    refresh();
  }

  T log_det() const { return -whitener.log_det(); }
  // tr(Σ⁻¹ a) for a symmetric a.
  T trace_with(const Matrix<T>& a) const { return dot(precision.data, a.data, a.size()); }

  void write_covariance(const Matrix<T>& out) const {
    whitener.invert_diagonal();
    whitener.write_inverse(work_);
    gram(work_, out, Fill::lower);
    mirror_lower(out);
  }

  const CholeskyFactor<T> scatter;  // the caller fills its storage before set() or update()
  const CholeskyFactor<T> whitener;
  const Matrix<T> precision;

 private:
  void refresh() const {
    gram(whitener.lower.transposed(), precision);
    mirror_lower(precision);
  }

  const Matrix<T> work_;
  const Matrix<T> bartletts_;  // drawn for several sweeps at once
  Index unused_ = 0;
  T bartlett_df_ = 0.0;
};

}  // namespace conjugant
