// Rowe's model, in which the sources are sᵢ ~ N(s₀ᵢ, R). A sweep costs nothing in n: the other
// conditionals see the sources only through cross-products, which a few pseudo-rows can carry.
#pragma once

#include "conjugant/sampling/chains.hpp"
#include "conjugant/separation/parameters.hpp"

namespace conjugant {

struct GaussianProblem {
  double count;   // n
  MatrixXd rows;  // any columns with the cross-products of the rows [1, s₀, x]
  LoadingPrior loadings;
  NoisePrior noise, source_cov;          // the second is full or known
  std::vector<MatrixXd> start_loadings;  // for each chain
  MatrixXd start_noise, start_source_cov;
};

enum class GaussianMethod {
  gibbs,
  conditional_modes,  // the joint mode, with the sources
  marginal_mode,      // with the sources integrated out, by expectation-maximisation
};

// Each has the shape (chains, draws, ...). `change` gets each chain's last relative change of Ψ and
// C.
struct GaussianDraws {
  double *loadings, *noise, *source_cov, *change;
};

// For a mode, the warm-up is the largest number of sweeps.
void run_gaussian(const GaussianProblem& problem, GaussianMethod method, const Schedule& schedule,
                  const GaussianDraws& out);

}  // namespace conjugant
