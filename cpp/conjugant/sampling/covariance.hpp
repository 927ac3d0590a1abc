// The block of a covariance with an inverse Wishart conditional.
#pragma once

#include "conjugant/random/bartlett.hpp"
#include "conjugant/sampling/normal.hpp"

namespace conjugant {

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

  // p numbers that change, relative to their size, whenever Σ does.
  void write_signature(T* out) const {
    for (Index j = 0; j < work_.rows; ++j) out[j] = whitener.lower(j, j);
  }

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
