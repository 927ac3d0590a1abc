// log p(X) = log Γₚ((ν + n + p - 1)/2) - log Γₚ((ν + p - 1)/2) - np/2 log π
//            - p/2 log|U| - n/2 log|V| - (ν + n + p - 1)/2 log|I + Z Z'|,
// which is symmetric in n and p, so all work is done on the shorter side.
#include "conjugant/distributions/matrices.hpp"
#include "conjugant/math/gamma.hpp"
#include "conjugant/math/log_det.hpp"
#include "conjugant/random/bartlett.hpp"

namespace conjugant {

MatrixT::MatrixT(const Stack& df_, const LocationScale& map_)
    : batch(broadcast({{"df", df_.batch}, {"loc and the scales", map_.batch()}})),
      df(df_),
      map(map_),
      constant(
          [n = map.loc.rows, p = map.loc.cols]<class T>(const T& nu) {
            return log_multigamma_ratio<T>(0.5 * nu, 0.5 * double(std::max(n, p)), std::min(n, p)) -
                   0.5 * log_pi * double(n * p);
          },
          df) {}

void MatrixT::logpdf(const Stack& points, const Shape& shape, double* out) const {
  const Index n = map.loc.rows, p = map.loc.cols, side = std::min(n, p);
  for_each_group(shape, map.cost(side * side, double(n * p * side)), [&]<class T>(Group<T>& group) {
    const Input<T> x(group, points);
    AffineMap<T> affine(group, map);
    const LogDetIdentityPlusGram<T> log_det_of(group.arena, n, p);
    ScalarParameter<T> dfs(group, df), constants(group, constant.stack());
    while (group.next()) {
      T log_det = log_det_of(affine.standardize(x.load()));
      if (!all(log_det < infinity))
        log_det =
            select(log_det < infinity, log_det,
                   log_det_of(affine.standardize(x.load(), overflow_shrink), overflow_shrink));
      const T decay = -0.5 * (dfs.load() + double(n + p - 1)) * log_det;
      group.store(settle<T>(constants.load() + affine.log_jacobian() + decay, x), out);
    }
  });
}

// Z = B⁻¹ N is standard matrix t when B'B ~ Wishart(ν + side - 1, I) and N is standard normal.
void MatrixT::sample(Key key, const Shape& shape, double* out) const {
  const Index n = map.loc.rows, p = map.loc.cols, side = std::min(n, p);
  for_each_group(shape, map.cost(side * side, double(n * p) * (double(side) + 2 * draw_operations)),
                 [&]<class T>(Group<T>& group) {
                   const Matrix<T> z = group.matrix(n, p);
                   const CholeskyFactor<T> b(group.arena, group.matrix(side, side));
                   AffineMap<T> affine(group, map);
                   ScalarParameter<T> dfs(group, df);
                   while (group.next()) {
                     Stream<T> stream(key, group.first);
                     stream.fill_normal(z.data, z.size());
                     draw_bartlett(stream, dfs.load(), Bartlett::bt_b, b.lower);
                     b.invert_diagonal();
                     solve_lower(b.triangle(), n <= p ? z : z.transposed());
                     group.store(affine.restore(z), out);
                   }
                 });
}

}  // namespace conjugant
