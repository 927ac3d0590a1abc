// Gibbs sampling and conditional modes for a regression, at a cost per sweep that is free of n.
//
// It works on B = centre + basis · Θ, where the caller has chosen the centre near the fit and the
// basis to make the design orthogonal. Cross-products of Z = [X basis, Y - X centre] then lose no
// digits.
#pragma once

#include "conjugant/sampling/coefficients.hpp"
#include "conjugant/sampling/imputer.hpp"
#include "conjugant/sampling/scalar_walk.hpp"

namespace conjugant {

struct RegressionProblem {
  Stack grams;  // (pieces · (k + p)) × (k + p)
  std::span<const PieceWeight> weights;
  std::optional<BetaPrior> rho;
  Stack centre, basis;  // k × p and k × k
  CoefficientPrior theta;
  // Σ | B ~ InverseWishart(df, scale + E'E), with the mode's divisor df + mode_offset.
  Stack scale, df;
  double mode_offset;
  bool cov_is_known;
  Stack start_cov, start_rho;  // these broadcast along the chains too
  std::optional<MissingResponses> missing;
};

// Each has the shape (chains, draws, *batch, ...). `missing` gets the moves from the values in Z.
struct RegressionDraws {
  double *coef, *cov, *rho, *missing;
};

void sample_regression(const RegressionProblem& problem, const Shape& batch,
                       const Schedule& schedule, const RegressionDraws& out);

// Climbs from each of schedule.chains starts, for at most schedule.warmup sweeps, and records one
// draw. `trace`, (chains, *batch, trace_length), gets the heights of `climb`.
void maximise_regression(const RegressionProblem& problem, const Shape& batch,
                         const Schedule& schedule, const RegressionDraws& out, double* trace,
                         Index trace_length);

}  // namespace conjugant
