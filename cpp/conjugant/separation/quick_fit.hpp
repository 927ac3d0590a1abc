// Maximum likelihood for a square mixture without sensor noise, with its measured error. It chooses
// the source prior and the chains' starting points.
#pragma once

#include "conjugant/separation/scores.hpp"
#include "conjugant/separation/separator.hpp"

namespace conjugant {

// The sources are unmixing · x - centres, and have mean square 1.
struct NoiseFreeFit {
  MatrixXd unmixing;
  VectorXd centres;
  MatrixXd hyper;  // a row for each source
  double log_likelihood = 0;
  PairErrors errors;
  // How far the log-likelihood falls when a source is mixed evenly with the one that is hardest to
  // tell from it, in units of the dependence between tiles. A peak that chance has made is low.
  VectorXd prominences;
};

// Climbs from the start, which needs only its unmixing matrix. With no steps it fits the priors
// alone.
NoiseFreeFit fit_noise_free(const SeparationProblem& problem, const NoiseFreeFit& start,
                            Index steps);

}  // namespace conjugant
