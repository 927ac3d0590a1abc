// A Hamiltonian move of a square mixture without noise, with the tiles' variances integrated out.
//
// Given those variances, sources that are nearly normal can hardly be turned into each other, so
// Gibbs steps creep. This moves all of s ← T s and Λ ← Λ T⁻¹ at once, with the pairs' information
// as its mass. The hyperparameters must be known.
#pragma once

#include "conjugant/separation/scores.hpp"
#include "conjugant/separation/separator.hpp"

namespace conjugant {

class Glide {
 public:
  // The problem and the priors must outlive this.
  Glide(const SeparationProblem& problem, const SourcePriors& priors);

  // It overwrites the priors' variances, which must be drawn anew before they are used.
  void move(MatrixXd& loadings, std::vector<Packs>& sources, ChainStreams& streams, bool tuning);

 private:
  // The log-density of the proposed sources. Their scores follow.
  double evaluate();
  MatrixXd draw_momentum(Stream<double>& stream) const;

  const SeparationProblem& problem_;
  const SourcePriors& priors_;
  const Index m_;
  const double n_;
  std::vector<Packs> proposal_;
  Scores scores_;
  MatrixXd mass_;
  StepSize<double> step_{0.7};
};

}  // namespace conjugant
