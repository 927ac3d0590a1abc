// The sensors' covariance in each tile, Σ = A V A' + Ψ, with some sources integrated out.
//
// In the coordinates x = Q' Ψ^(-1/2) y, where Q R = Ψ^(-1/2) A, it is blockdiag(I + R V R', I).
// That block is factored by adding one positive term at a time, so it stays definite at any ratio
// of signal to noise.
#pragma once

#include "conjugant/separation/parameters.hpp"
#include "conjugant/separation/source_prior.hpp"

namespace conjugant {

using SourcePriors = std::vector<std::unique_ptr<SourcePrior>>;

class TileAlgebra {
 public:
  // y holds the sensors less μ.
  TileAlgebra(const Tiles& tiles, const Packs& y, const SourcePriors& priors, Index sensors);

  // Integrates out all sources but `kept`, which may be -1. W'W = Ψ⁻¹.
  void set(const MatrixXd& mixing, const MatrixXd& whitener, Index kept = -1);

  // The data on the kept source, as z ~ N(s, τ).
  void observe(Packs& z, Packs& tau);

  // The likelihood of a column a, given the coefficients s that it multiplies, is
  // exp(linear' x - x' precision x / 2) in the coordinates x = to_coordinates · a.
  void regress(const Packs& s, MatrixXd& precision, VectorXd& linear);

  // The next two keep no source. root · root' is the scatter of y.
  double log_likelihood(const MatrixXd& root);
  // The sources' conditional means and, with streams, a joint draw and the scatter of its
  // residuals.
  void reconstruct(Packs* means, Packs* draws, ChainStreams* streams, const Matrix<double>* scatter,
                   bool is_diagonal);

  MatrixXd q, to_coordinates;

 private:
  template <class Body>
  void for_each_factored_pack(Body body);
  const Wide* deviations(Index pack);
  void factor(Index pack, Index rank, Index integrated);
  void project(const Wide* y, Wide* x, Index p, Index rank) const;
  void half_solve(Wide* x, Index rank) const;
  void finish_solve(Wide* x, Index rank) const;

  const Tiles& tiles_;
  const Packs& y_;
  const SourcePriors& priors_;
  const Index p_;
  Index rank_ = 0;  // the size of the block
  std::vector<Index> others_;
  MatrixXd mixing_, r_;
  double whitener_log_det_ = 0;
  // I + R V R' = U D U', with U unit upper triangular and held by columns.
  Packs unit_, diagonal_, inverse_diagonal_;
  Packs first_, second_, centred_, noise_, totals_, column_;  // workspace
};

}  // namespace conjugant
