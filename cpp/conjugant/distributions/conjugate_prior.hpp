// The joint conjugate prior: Σ ~ InverseWishart(ν, Ψ) and B | Σ ~ MatrixNormal(M, U, Σ).
// The normal-inverse-Wishart and the normal-inverse-gamma are its cases with one row.
#pragma once

#include "conjugant/distributions/location_scale.hpp"
#include "conjugant/distributions/wishart.hpp"

namespace conjugant {

struct ConjugatePrior {
  ConjugatePrior(const Stack& loc, const Covariance& rows, const Stack& df,
                 const Covariance& scale);
  void logpdf(const Stack& coef, const Stack& cov, const Shape& shape, double* out) const;
  void sample(Key key, const Shape& shape, double* coef, double* cov) const;
  Cost cost() const;

  Shape batch;
  LocationScale map;  // without a column scale: that is Σ
  Wishart wishart;
};

}  // namespace conjugant
