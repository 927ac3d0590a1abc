// Gibbs sampling and conditional modes for X₁, ..., X_N ~ MatrixNormal(M, Φ, Σ).
#pragma once

#include <string>

#include "conjugant/engine/prior.hpp"
#include "conjugant/math/eigen.hpp"
#include "conjugant/sampling/chains.hpp"

namespace conjugant {

// Φ or Σ.
struct MatrixSide {
  std::string name;  // the user's
  CovarianceKind kind;
  double df;
  MatrixXd scale;  // zero unless the prior is proper
  MatrixXd start;  // the value, if it is known

  // A known one is not written for each draw.
  Index recorded_size() const { return kind == CovarianceKind::known ? 0 : start.rows(); }
};

struct MatrixMean {
  enum class Kind { known, flat, kronecker, dense } kind;
  MatrixXd centre;              // the value or the prior's mean; if it is flat, where to start
  MatrixXd row_root, col_root;  // kronecker: the factors of the prior's two covariances
  MatrixXd precision;           // dense: of the row-major entries
};

struct IncompleteMatrix {
  MatrixXd guess;       // the data, with a first guess for each missing entry
  MatrixXd is_missing;  // 1 or 0
};

// One data set.
struct MatrixProblem {
  double count;                      // of the complete matrices,
  MatrixXd average;                  // their average,
  std::vector<MatrixXd> deviations;  // and any matrices with their scatter about it
  std::vector<IncompleteMatrix> incomplete;
  MatrixMean mean;
  MatrixSide rows, cols;

  Index missing_count() const;
};

// Each has the shape (chains, draws, data sets, ...). In `missing`, the entries of all data sets
// follow each other along one axis.
struct MatrixDraws {
  double *mean, *row_cov, *col_cov, *missing;
};

// Each chain starts with the unknown covariances scaled by its entry of `spreads`.
void sample_matrix_normal(const std::vector<MatrixProblem>& problems, const double* spreads,
                          const Schedule& schedule, const MatrixDraws& out);

// Climbs from each of those starts, as `maximise_regression` does.
void maximise_matrix_normal(const std::vector<MatrixProblem>& problems, const double* spreads,
                            const Schedule& schedule, const MatrixDraws& out, double* trace,
                            Index trace_length);

}  // namespace conjugant
