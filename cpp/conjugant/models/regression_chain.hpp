// Gibbs sampling and conditional modes for a regression, at a cost per sweep that is free of n.
//
// It works on B = centre + basis · Θ, where the caller has chosen the centre near the fit and the
// basis to make the design orthogonal. Cross-products of Z = [X basis, Y - X centre] then lose no
// digits. With correlated rows, Z' Φ⁻¹ Z = Σⱼ wⱼ(ρ) Gⱼ for a few fixed pieces Gⱼ = Z' Aⱼ Z.
#pragma once

#include <span>

#include "conjugant/models/chains.hpp"
#include "conjugant/runtime/stack.hpp"

namespace conjugant {

// wⱼ(ρ) = (a + b ρ) / (c + d ρ), and log|Φ| = Σⱼ repeats · log(c + d ρ).
struct PieceWeight {
  double a, b, c, d, repeats;
};

struct CorrelationPrior {
  double a, b, low, high;
};

// The r rows that have missing responses, of a single data set.
struct MissingResponses {
  Matrix<const double> is_missing;  // r × p
  Matrix<const double> pulls;       // (pieces · r) × (k + p): these rows of each Aⱼ Z
  // The entries of all Aⱼ between these rows, sorted by row.
  struct Link {
    double row, column, piece, value;
  };
  std::span<const Link> links;
};

struct RegressionProblem {
  Stack grams;  // (pieces · (k + p)) × (k + p)
  std::span<const PieceWeight> weights;
  std::optional<CorrelationPrior> rho;
  Stack centre, basis;  // k × p and k × k
  // The prior of Θ: precision · mean, which is k × p, and the precision. That is kp × kp, or k
  // blocks of p × p if the design is diagonal too.
  Stack prior_pull, prior_precision;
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
// draw. `trace`, (chains, *batch, trace_length), gets the log posterior less a constant after each
// of the first steps, and in its last place the final one: NaN if the climb has not converged.
void maximise_regression(const RegressionProblem& problem, const Shape& batch,
                         const Schedule& schedule, const RegressionDraws& out, double* trace,
                         Index trace_length);

}  // namespace conjugant
