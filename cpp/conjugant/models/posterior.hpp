// The conjugate posterior of Y = X B + E is one triangular factor of the prior's rows and the data:
//
//   L = [L₁₁ 0; L₂₁ L₂₂],   Vₙ⁻¹ = L₁₁ L₁₁',   Bₙ = L₁₁⁻ᵀ L₂₁',   Ψₙ = L₂₂ L₂₂'.
#pragma once

#include "conjugant/models/moments.hpp"

namespace conjugant {

struct PriorRows {
  Stack upper;  // L' before any data, (k + p) × (k + p), with zeros for its vague parts
  Stack df;     // ν₀
  Index k;
  bool intercept;   // whether the first of the k rows of B is for the moments' first column
  Index flat_rows;  // the leading rows of B that have a flat prior
  enum class Noise { proper, vague, known } noise;

  Index p() const { return upper.rows - k; }
};

// Where to write, for each item. What is null is not computed.
struct PosteriorOutputs {
  // The first column of [X Y] that depends on earlier ones; k + p if Σ has too few df; else -1.
  double* fault = nullptr;
  // With flat parts, up to their arbitrary constant; NaN with a fault. Not for known noise.
  double* log_evidence = nullptr;
  // L', for the rows less the moments' shift if there is an intercept.
  double* upper = nullptr;
  // Together: Bₙ, the lower factors of Vₙ and Ψₙ, and their log-determinants.
  double *loc = nullptr, *row_root = nullptr, *row_log_det = nullptr, *scale_root = nullptr,
         *scale_log_det = nullptr;
};

void find_posterior(const Stack& moments, const PriorRows& prior, const Shape& batch,
                    const PosteriorOutputs& out);

// The log-density of each row given the moments and the rows before it: NaN while the posterior is
// improper. Not for known noise.
void one_step_densities(const Stack& moments, const PriorRows& prior, const Rows& rows,
                        const Shape& batch, double* out);

}  // namespace conjugant
