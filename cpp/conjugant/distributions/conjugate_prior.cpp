#include "conjugant/distributions/conjugate_prior.hpp"

#include "conjugant/math/symmetric.hpp"

namespace conjugant {

ConjugatePrior::ConjugatePrior(const Stack& loc, const Covariance& rows, const Stack& df,
                               const Covariance& scale)
    : batch(broadcast({{"loc", loc.batch},
                       {"its spread", rows.batch()},
                       {"df", df.batch},
                       {"scale", scale.batch()}})),
      map{loc, rows, std::nullopt},
      wishart(df, scale, true) {}

Cost ConjugatePrior::cost() const {
  const Index k = map.loc.rows, p = map.loc.cols;
  const Cost total = map.cost(wishart.cost().values + p * p,
                              wishart.cost().operations + draw_operations * double(p * (p + k)));
  return {total.values, total.operations + double(k * p * p) / 2};
}

void ConjugatePrior::logpdf(const Stack& coefs, const Stack& covs, const Shape& shape,
                            double* out) const {
  const Index k = map.loc.rows, p = map.loc.cols;
  for_each_group(shape, cost(), [&]<class T>(Group<T>& group) {
    const Input<T> coef(group, coefs), cov(group, covs);
    const CholeskyFactor<T> c(group.arena, cov.values);
    AffineMap<T> affine(group, map);
    WishartKernel<T> kernel(group, wishart);
    while (group.next()) {
      cov.load();
      factor_point(c);
      const Matrix<T>& z = affine.standardize(coef.load());
      solve_lower(c.triangle(), z.transposed());
      const T given_cov = affine.log_jacobian() - 0.5 * double(k) * c.log_det() -
                          0.5 * (log_two_pi * double(k * p) + squared_norm(z));
      group.store(settle<T>(kernel.logpdf(c) + given_cov, coef, cov), out);
    }
  });
}

void ConjugatePrior::sample(Key key, const Shape& shape, double* coef, double* cov) const {
  const Index k = map.loc.rows, p = map.loc.cols;
  for_each_group(shape, cost(), [&]<class T>(Group<T>& group) {
    const Matrix<T> z = group.matrix(k, p), c = group.matrix(p, p), sigma = group.matrix(p, p);
    AffineMap<T> affine(group, map);
    WishartKernel<T> kernel(group, wishart);
    while (group.next()) {
      Stream<T> stream(key, group.first);
      kernel.draw(stream, c);
      gram(c, sigma, Fill::lower);
      mirror_lower(sigma);
      group.store(sigma, cov);
      stream.fill_normal(z.data, z.size());
      multiply_lower(Triangle<T>{c.data, nullptr, p}, z.transposed());
      group.store(affine.restore(z), coef);
    }
  });
}

}  // namespace conjugant
