// Maximum likelihood for a square mixture without sensor noise. It chooses the source prior and the
// chains' starting points.
#pragma once

#include "conjugant/separation/separator.hpp"

namespace conjugant {

struct NoiseFreeFit {
  MatrixXd loadings;
  VectorXd log_densities;  // of each source, which has mean square 1
  // With ψ the slope of a source's log-density, the sum over the tiles of (Σₜ ψⱼ sₖ)², for j ≠ k.
  MatrixXd information;
  // Sensor noise is correlated between the unmixed sources, which Σₜ ψⱼ ψₖ shows. Without it, this
  // score statistic is χ², with one degree of freedom for each pair.
  double noise_statistic = 0;
};

// `rotation` is orthogonal, and the problem's data must be white. If the sources may be flat, it
// starts by maximising non-Gaussianity, which finds those too.
NoiseFreeFit fit_noise_free(const SeparationProblem& problem, MatrixXd rotation, Index iterations);

}  // namespace conjugant
