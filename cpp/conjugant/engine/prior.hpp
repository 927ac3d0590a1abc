// A conjugate or vague prior of Y = X B + E, as rows that stand before the data.
#pragma once

#include <optional>

#include "conjugant/math/covariance.hpp"

namespace conjugant {

// What is said of a covariance.
enum class CovarianceKind { proper, vague, known };

struct Prior {
  Stack upper;  // L' before any data, (k + p) × (k + p), with zeros for its vague parts
  Stack df;     // ν₀
  Index k;
  bool intercept;   // whether the first of the k rows of B is for the moments' first column
  Index flat_rows;  // the leading rows of B that have a flat prior
  CovarianceKind noise;
  std::optional<Covariance> known_noise;  // Σ, if it is known

  Index p() const { return upper.rows - k; }
};

}  // namespace conjugant
