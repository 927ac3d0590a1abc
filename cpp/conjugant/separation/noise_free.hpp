// Maximum likelihood for a square mixture without sensor noise. It chooses the source prior and the
// chains' starting points.
#pragma once

#include "conjugant/separation/separator.hpp"

namespace conjugant {

struct NoiseFreeFit {
  MatrixXd loadings;
  VectorXd log_densities;  // of each source, which has mean square 1
  // With ψ the slope of a source's log-density, these sum over the tiles (Σₜ ψⱼ sₖ)², and Σₜ ψⱼ ψₖ
  // and its square. They give the errors of the fit, and a test for sensor noise.
  MatrixXd information, noise_score, noise_information;
};

// `rotation` is orthogonal, and the problem's data must be white. With `rotates_first`, it starts
// by maximising non-Gaussianity, which also finds flat sources.
NoiseFreeFit fit_noise_free(const SeparationProblem& problem, MatrixXd rotation, Index iterations,
                            bool rotates_first);

}  // namespace conjugant
