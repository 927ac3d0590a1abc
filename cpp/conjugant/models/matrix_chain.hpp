// Gibbs sampling and conditional modes for X₁, ..., X_N ~ MatrixNormal(M, Φ, Σ).
#pragma once

#include "conjugant/math/eigen.hpp"
#include "conjugant/models/chains.hpp"

namespace conjugant {

// Φ or Σ.
struct MatrixSide {
  enum class Prior { proper, vague, known } prior;
  double df;
  MatrixXd scale;  // zero unless the prior is proper
  MatrixXd start;  // the value, if it is known
};

struct MatrixProblem {
  double count;                      // N
  MatrixXd average;                  // X̄
  std::vector<MatrixXd> deviations;  // any matrices with the scatter of the Xᵢ - X̄
  MatrixSide rows, cols;
  enum class Prior { known, flat, kronecker, dense } mean_prior;
  MatrixXd prior_mean;
  MatrixXd row_root, col_root;  // kronecker: the factors of the prior's two covariances
  MatrixXd precision;           // dense: of the row-major entries
};

// Each has the shape (chains, draws, ...).
struct MatrixDraws {
  double *mean, *row_cov, *col_cov;
};

// Each chain starts with the unknown covariances scaled by its entry of `spreads`.
void sample_matrix_normal(const MatrixProblem& problem, const double* spreads,
                          const Schedule& schedule, const MatrixDraws& out);

// Records one draw. Returns the log posterior less a constant after each step, and a last NaN if
// `sweeps` were not enough.
std::vector<double> maximise_matrix_normal(const MatrixProblem& problem, double spread,
                                           Index sweeps, const MatrixDraws& out);

}  // namespace conjugant
