// Factor analysis by maximum likelihood, which weighs the channels by their noise.
#pragma once

#include "conjugant/math/eigen.hpp"

namespace conjugant {

struct FactorFit {
  VectorXd noise;  // each channel's variance
  // A row for each direction, by falling ratio of signal to noise. In each the noise has
  // variance 1.
  MatrixXd filters;
  double misfit;  // the deviance, for each row of data
};

// From a start for the noise, which it keeps in the respects that the covariance leaves open.
FactorFit fit_factors(const MatrixXd& covariance, Index factors, const VectorXd& noise);

}  // namespace conjugant
