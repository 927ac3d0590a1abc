// The conditional of the missing entries in one row of E ~ MatrixNormal(0, Φ, Σ).
#pragma once

#include <vector>

#include "conjugant/sampling/normal.hpp"

namespace conjugant {

template <class T>
class MissingEntries {
 public:
  MissingEntries(Arena& arena, Index p)
      : system_(arena, arena.matrix<T>(p, p)), work_(arena.matrix<T>(2, p)) {}

  // With Q = Φ⁻¹, the log-density has the gradient -Σ⁻¹ (Q E)ᵢ and the curvature Qᵢᵢ Σ⁻¹ in row i.
  // Given pull = (Q E)ᵢ and diagonal = Qᵢᵢ, this calls move(j, change) for each missing entry.
  template <class Move>
  void update(Stream<T>& stream, const double* is_missing, const T* pull, const T& diagonal,
              const Matrix<T>& noise_precision, const Move& move) {
    const Index p = work_.cols;
    absent_.clear();
    for (Index j = 0; j < p; ++j)
      if (is_missing[j] != 0) absent_.push_back(j);
    const Index count = std::ssize(absent_);
    const CholeskyFactor<T> system = system_.of_size(count);
    for_each_entry(system.lower, [&](Index a, Index b) {
      system.lower(a, b) = diagonal * noise_precision(absent_[a], absent_[b]);
    });
    T *const change = &work_(0, 0), *const noise = &work_(1, 0);
    for (Index a = 0; a < count; ++a) change[a] = -dot(&noise_precision(absent_[a], 0), pull, p);
    stream.fill_normal(noise, count);
    normal_conditional(system, change, noise);
    for (Index a = 0; a < count; ++a) move(absent_[a], change[a]);
  }

 private:
  const CholeskyFactor<T> system_;
  const Matrix<T> work_;
  std::vector<Index> absent_;
};

}  // namespace conjugant
