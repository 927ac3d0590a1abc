// The scalar families. Each is defined in the source file of its name.
#pragma once

#include "conjugant/distributions/family.hpp"

namespace conjugant {

// z = (x - μ)/σ and x = μ + σ z. Where only the step between overflows, they work on halves.
template <class T>
CONJUGANT_INLINE T standardized(const T& x, const T& mu, const T& sigma) {
  const T z = (x - mu) / sigma;
  if (all(abs(z) < infinity)) [[likely]]
    return z;
  return select(abs(z) < infinity, z, 2.0 * ((0.5 * x - 0.5 * mu) / sigma));
}
template <class T>
CONJUGANT_INLINE T restored(const T& z, const T& mu, const T& sigma) {
  const T x = mu + sigma * z;
  if (all(abs(x) < infinity)) [[likely]]
    return x;
  return select(abs(x) < infinity, x, 2.0 * (0.5 * mu + sigma * (0.5 * z)));
}

struct Normal {
  Normal(const Stack& mean, const Stack& sd);
  void logpdf(const Stack& x, const Shape& shape, double* out) const;
  void sample(Key key, const Shape& shape, double* out) const;

  Shape batch;
  Stack mean, sd;
  Derived constant;
};

struct StudentT {
  StudentT(const Stack& df, const Stack& loc, const Stack& scale);
  void logpdf(const Stack& x, const Shape& shape, double* out) const;
  void sample(Key key, const Shape& shape, double* out) const;

  Shape batch;
  Stack df, loc, scale;
  Derived constant;
};

// The families in which y ~ Gamma(a, 1), for y = θ x, x / θ or θ / x.
struct Gamma {
  enum class Link { rate, scale, inverse };
  Gamma(const Stack& a, const Stack& theta, Link link);
  void logpdf(const Stack& x, const Shape& shape, double* out) const;
  void sample(Key key, const Shape& shape, double* out) const;

  Shape batch;
  Stack a, theta;
  Link link;
  Derived constant, peak;
};

struct GeneralizedBeta {
  GeneralizedBeta(const Stack& a, const Stack& b, const Stack& low, const Stack& high);
  void logpdf(const Stack& x, const Shape& shape, double* out) const;
  void sample(Key key, const Shape& shape, double* out) const;

  Shape batch;
  Stack a, b, low, high;
  Derived peak, constant;
};

struct Uniform {
  Uniform(const Stack& low, const Stack& high);
  void logpdf(const Stack& x, const Shape& shape, double* out) const;
  void sample(Key key, const Shape& shape, double* out) const;

  Shape batch;
  Stack low, high;
  Derived constant;
};

}  // namespace conjugant
