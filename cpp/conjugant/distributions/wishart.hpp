// The Wishart and the inverse Wishart. Let X = C C' and Ψ = L L', and let M = L⁻¹ C for the Wishart
// or C⁻¹ L for its inverse. Then both have
//
//   log p(X) = ν/2 log|M M'/2| - ½ ‖M‖² - (p + 1)/2 log|X| - log Γₚ(ν/2).
#pragma once

#include "conjugant/distributions/family.hpp"
#include "conjugant/distributions/small.hpp"
#include "conjugant/math/covariance.hpp"

namespace conjugant {

struct Wishart {
  // With in_cholesky_form, points and draws are C in place of X; the density is still that of X.
  Wishart(const Stack& df, const Covariance& scale, bool inverse, bool in_cholesky_form = false);
  void logpdf(const Stack& x, const Shape& shape, double* out) const;
  void sample(Key key, const Shape& shape, double* out) const;
  Cost cost() const;

  Shape batch;
  Stack df;
  Covariance scale;
  bool inverse, in_cholesky_form;
  Derived constant;
};

// The density and the draws of a group's items, in terms of C.
template <class T>
class WishartKernel {
 public:
  WishartKernel(Group<T>& group, const Wishart& family);

  // Needs c's inverse diagonal. The Wishart overwrites c; the inverse Wishart keeps it.
  T logpdf(const CholeskyFactor<T>& c);
  T logpdf(const WishartTerms<T>& terms);  // only for df <= 2 · large_shape
  void draw(Stream<T>& stream, const Matrix<T>& c);

 private:
  const bool inverse_;
  const Index p_;
  ScalarParameter<T> df_, constant_;
  CovarianceFactor<T> scale_;
  const CholeskyFactor<T> scratch_;  // only for the inverse Wishart
};

}  // namespace conjugant
