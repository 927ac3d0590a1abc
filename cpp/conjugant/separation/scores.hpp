// The scores of a square mixture without noise, whose zero is its maximum likelihood.
//
// With ψⱼ minus the slope of source j's log-density, adding eⱼₖ sₖ to sⱼ has the score -Σ ψⱼ sₖ.
// Its expectation is 0 for independent sources under any prior, right or wrong. So its scatter over
// long runs of tiles measures the error of the estimate, which the likelihood can only assume.
#pragma once

#include "conjugant/separation/tile_algebra.hpp"

namespace conjugant {

// Each is m × m, and entry (j, k) is about eⱼₖ. N is the covariance of the noise in the sources.
struct PairErrors {
  MatrixXd expected;               // its variance if the prior were true, H⁻¹
  MatrixXd measured;               // its variance as measured, the sandwich H⁻¹ J H⁻ᵀ
  MatrixXd robust;                 // the same if Nⱼₖ is unknown too
  MatrixXd drift;                  // its bias for each unit of Nⱼₖ
  MatrixXd noise, noise_variance;  // an estimate of Nⱼₖ, for j ≠ k, and its variance
  VectorXd floors;                 // 1 / mean ψⱼ², the most that Nⱼⱼ can be
};

// The priors must have been fitted to these sources, and all must outlive this.
class Scores {
 public:
  Scores(const Tiles& tiles, const SourcePriors& priors, const std::vector<Packs>& sources);

  // Follows a change of the sources, after the priors have been fitted to it.
  void update();
  // Of the log-likelihood in e, with a diagonal of 0.
  MatrixXd gradient() const;
  // h, such that (eⱼₖ, eₖⱼ) have the information [[hⱼₖ, n], [n, hₖⱼ]], which is made definite.
  MatrixXd information() const;
  PairErrors errors() const;
  // The shift that takes source k to its precision-weighted mean. A mixture has means of its own.
  double shift(Index k) const;

 private:
  // For each source and tile, Σ s².
  std::vector<Packs> energies() const;

  std::vector<Packs> slopes_;  // ψ
  const Tiles& tiles_;
  const SourcePriors& priors_;
  const std::vector<Packs>& sources_;
  const Index m_;
};

// Newton's step for this gradient, one pair at a time.
MatrixXd solve_pairs(const MatrixXd& information, double n, const MatrixXd& gradient);

}  // namespace conjugant
