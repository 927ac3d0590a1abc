// What a conjugate posterior expects of single rows. Predictions and leave-one-out rest on it.
#pragma once

#include <optional>

#include "conjugant/math/covariance.hpp"

namespace conjugant {

// The blocks of the posterior's factor (posterior.hpp).
struct Projection {
  Covariance design;  // L₁₁, k × k
  Stack gain;         // L₂₁, p × k
  Stack shift;        // of [1 X Y]; with k = q there is no intercept, and it must be 0
};

// Each item is a row [one, x, y], or any linear combination of such rows. With w = L₁₁⁻¹ [one, x]:
struct Projected {
  double* white = nullptr;     // w; it may be null, like the last two
  double* leverage = nullptr;  // w'w = x'Vₙx
  double* excess = nullptr;    // Bₙ'x - y
  double* distance = nullptr;  // excess' noise⁻¹ excess
};

void project_rows(const Projection& projection, const Stack& one, const Stack& x, const Stack& y,
                  const std::optional<Covariance>& noise, const Shape& batch, const Projected& out);

// Rows that are among the data of a posterior.
struct FittedRows {
  Stack leverage, distance;  // as in `Projected`, with Σ or Ψₙ as the noise
  Stack weights;
  Stack log_det;            // of that noise
  std::optional<Stack> df;  // νₙ, unless Σ is known
  Index p;
};

// Each row's log-density given the others, and the share of digits that taking it out has kept.
void leave_rows_out(const FittedRows& rows, const Shape& batch, double* density,
                    double* share_kept);

}  // namespace conjugant
