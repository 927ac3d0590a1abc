#include "conjugant/separation/factors.hpp"

#include "conjugant/math/decompositions.hpp"
#include "conjugant/runtime/threads.hpp"

namespace conjugant {
namespace {

// The deviance is Σ λ - log λ - 1 over the eigenvalues of Ψ^(-1/2) C Ψ^(-1/2) that no factor takes.
struct Profile {
  Profile(const MatrixXd& covariance, Index factors, const VectorXd& variances)
      : noise(variances),
        weights(noise.cwiseSqrt().cwiseInverse()),
        eigen(weights.asDiagonal() * covariance * weights.asDiagonal()),
        rest(eigen.values.head(noise.size() - factors).array().max(1e-9)),
        misfit((rest - rest.log() - 1).sum()) {}

  VectorXd noise, weights;
  SymmetricEigen eigen;
  Eigen::ArrayXd rest;
  double misfit;
};

}  // namespace

// Newton's steps in log Ψ with the approximate Hessian of Jöreskog (1967), damped where it is flat.
FactorFit fit_factors(const MatrixXd& covariance, Index factors, const VectorXd& noise) {
  const VectorXd most = covariance.diagonal(), least = 1e-13 * most;
  const auto at = [&](const VectorXd& variances) {
    return Profile(covariance, factors, variances.cwiseMax(least).cwiseMin(most));
  };
  Profile now = at(noise);
  for (int round = 0; round < 3; ++round) now = at(now.noise * now.rest.mean());
  double damping = 0.01;
  for (int iteration = 0; iteration < 40 && damping < 1e3; ++iteration) {
    check_interrupt();
    const MatrixXd spare = now.eigen.vectors.leftCols(now.rest.size());
    const VectorXd slope = product(spare.cwiseAbs2(), (now.rest - 1).matrix());
    const SymmetricEigen bend(product(spare, spare.transpose()).cwiseAbs2());
    const VectorXd step =
        product(bend.vectors, product(bend.vectors.transpose(), slope)
                                  .cwiseQuotient((bend.values.array() + damping).matrix()));
    if (step.dot(slope) < 1e-5) break;
    Profile next = at(now.noise.array() * step.array().max(-1.5).min(1.5).exp());
    const double gain = now.misfit - next.misfit;
    damping *= gain > 0 ? 0.5 : 8;
    if (gain > 0) now = std::move(next);
    if (gain > 0 && gain < 1e-4 * (now.misfit + 0.05)) break;
  }
  return {now.noise, (now.weights.asDiagonal() * now.eigen.vectors).rowwise().reverse().transpose(),
          now.misfit};
}

}  // namespace conjugant
