// The data as a regression's blocks see it, at a cost that is free of n.
//
// With Z = [X Y] and row correlations Φ(ρ), Z'Φ⁻¹Z = Σⱼ wⱼ(ρ) Gⱼ for a few pieces Gⱼ = Z'AⱼZ.
#pragma once

#include <span>

#include "conjugant/math/elementary.hpp"
#include "conjugant/runtime/groups.hpp"

namespace conjugant {

// wⱼ(ρ) = (a + b ρ) / (c + d ρ), and log|Φ| = Σⱼ repeats · log(c + d ρ).
struct PieceWeight {
  double a, b, c, d, repeats;
};

template <class T>
class CrossProducts {
 public:
  // `stacked` holds the pieces one above the other.
  CrossProducts(Group<T>& group, const Stack& stacked, std::span<const PieceWeight> table, Index k_,
                Index p_)
      : k(k_),
        p(p_),
        pieces(std::ssize(table)),
        grams(group, stacked),
        weights(group.matrix(pieces)),
        design(group.matrix(k, k + p)),
        table_(table),
        scatters_(group.matrix(pieces * p, p)),
        work_(group.matrix(k, p)) {}

  Matrix<T> gram_of(Index piece) const {
    return grams.values.block(piece * (k + p), 0, k + p, k + p);
  }

  void set_weights(const T& rho) const {
    for (Index s = 0; s < pieces; ++s) {
      const PieceWeight& w = table_[s];
      weights[s] = (w.a + w.b * rho) / (w.c + w.d * rho);
    }
  }

  // log|Φ|.
  T log_det(const T& rho) const {
    T total = 0.0;
    for (const PieceWeight& w : table_)
      if (w.repeats != 0) total += w.repeats * log<T>(w.c + w.d * rho);
    return total;
  }

  // Renews `design` after the weights or the pieces have changed.
  void weigh_design() const {
    for_each_entry(design, [&](Index i, Index j) CONJUGANT_LAMBDA {
      T sum = weights[0] * gram_of(0)(i, j);
      for (Index s = 1; s < pieces; ++s) sum += weights[s] * gram_of(s)(i, j);
      design(i, j) = sum;
    });
  }

  // With E = Y - X Θ, E'AⱼE = G_yy + the symmetric part of Θ' (G_xx Θ - 2 G_xy).
  void find_scatters(const Matrix<T>& theta) const {
    for (Index s = 0; s < pieces; ++s) {
      const Matrix<T> g = gram_of(s), scatter = scatter_of(s);
      for_each_entry(work_,
                     [&](Index i, Index j) CONJUGANT_LAMBDA { work_(i, j) = -2.0 * g(i, k + j); });
      multiply(g.block(0, 0, k, k), theta, work_, true);
      multiply(theta.transposed(), work_, scatter);
      for (Index i = 0; i < p; ++i)
        for (Index j = 0; j <= i; ++j)
          scatter(i, j) = scatter(j, i) = g(k + i, k + j) + 0.5 * (scatter(i, j) + scatter(j, i));
    }
  }

  // out += E'Φ⁻¹E, from the scatters that were last found.
  void add_scatter(const Matrix<T>& out) const {
    for (Index s = 0; s < pieces; ++s)
      for (Index e = 0; e < p * p; ++e) out[e] += weights[s] * scatter_of(s)[e];
  }

  const Index k, p, pieces;
  const Input<T> grams;
  const Matrix<T> weights;
  const Matrix<T> design;  // X'Φ⁻¹ [X Y]

 private:
  Matrix<T> scatter_of(Index piece) const { return scatters_.block(piece * p, 0, p, p); }

  const std::span<const PieceWeight> table_;
  const Matrix<T> scatters_, work_;
};

}  // namespace conjugant
