// The normal and t families of vectors and matrices. Each is defined in the source file of its
// name.
#pragma once

#include "conjugant/distributions/location_scale.hpp"

namespace conjugant {

// Without a column scale, this is the multivariate normal.
struct MatrixNormal {
  explicit MatrixNormal(const LocationScale& map);
  void logpdf(const Stack& x, const Shape& shape, double* out) const;
  void sample(Key key, const Shape& shape, double* out) const;

  Shape batch;
  LocationScale map;
};

struct MultivariateT {
  MultivariateT(const Stack& df, const LocationScale& map);
  void logpdf(const Stack& x, const Shape& shape, double* out) const;
  void sample(Key key, const Shape& shape, double* out) const;

  Shape batch;
  Stack df;
  LocationScale map;
  Derived constant;
};

struct MatrixT {
  MatrixT(const Stack& df, const LocationScale& map);
  void logpdf(const Stack& x, const Shape& shape, double* out) const;
  void sample(Key key, const Shape& shape, double* out) const;

  Shape batch;
  Stack df;
  LocationScale map;
  Derived constant;
};

}  // namespace conjugant
