#include "conjugant/distributions/wishart.hpp"

#include "conjugant/math/gamma.hpp"
#include "conjugant/math/symmetric.hpp"
#include "conjugant/random/bartlett.hpp"

namespace conjugant {
namespace {

// With h = ν/2: -log Γₚ(h) - p h log 2, or for large h, p (h log h - h) - log Γₚ(h).
template <class T>
T wishart_constant(const T& df, Index p) {
  const T h = 0.5 * df;
  const auto large = h > large_shape;
  T total = -0.25 * log_pi * double(p * (p - 1));
  if (any(large)) {
    T stable = double(p) * gamma_peak(h);
    for (Index i = 1; i < p; ++i)
      stable += 0.5 * double(i) * log(h) - log_gamma_ratio<T>(h, -0.5 * double(i));
    total += select(large, stable, 0.0);
  }
  if (!all(large)) {
    T plain = log_two * double(p) * h;
    for (Index i = 0; i < p; ++i) plain += log_gamma<T>(h - 0.5 * double(i));
    total -= select(large, 0.0, plain);
  }
  return total;
}

// h Σ log(yᵢ/h) - Σ (yᵢ - h) with yᵢ = Mᵢᵢ²/2, less half the squares below the diagonal.
template <class T>
T drop_from_peak(const T& h, const Matrix<T>& m) {
  T total = 0.0;
  for (Index i = 0; i < m.rows; ++i) {
    const T y = 0.5 * square(m(i, i));
    T drop = gamma_drop<T>(h, y, y - h);
    const auto underflowed = y < 1e-280;
    if (any(underflowed))
      drop = select(underflowed, h * (2.0 * log(m(i, i)) - log<T>(2.0 * h) + 1.0), drop);
    total += drop - 0.5 * dot(&m(i, 0), &m(i, 0), i);
  }
  return total;
}

// Whether c is zero above its diagonal. (A diagonal that is not positive fails in the logarithm.)
template <class T>
MaskOf<T> is_lower(const Matrix<T>& c) {
  auto lower = c[0] > 0.0;
  for (Index i = 0; i < c.rows; ++i)
    for (Index j = i + 1; j < c.rows; ++j) lower = lower && c(i, j) == 0.0;
  return lower;
}

}  // namespace

template <class T>
WishartKernel<T>::WishartKernel(Group<T>& group, const Wishart& family)
    : inverse_(family.inverse),
      p_(family.scale.size()),
      df_(group, family.df),
      constant_(group, family.constant.stack()),
      scale_(group, family.scale),
      scratch_(group.arena, inverse_ ? group.matrix(p_, p_) : Matrix<T>()) {}

template <class T>
T WishartKernel<T>::logpdf(const CholeskyFactor<T>& c) {
  const T h = 0.5 * df_.load(), log_det = c.log_det();
  const Matrix<T>& m = inverse_ ? scratch_.lower : c.lower;
  if (inverse_) {
    scale_.write_dense(m);
    solve_lower(c.triangle(), m, Fill::lower);
  } else {
    scale_.whiten(m, Fill::lower);
  }
  T squares = 0.0;
  for (Index i = 0; i < p_; ++i) squares += dot(&m(i, 0), &m(i, 0), i + 1);
  const T plain = logpdf(WishartTerms<T>{log_det, squares});
  if (!any(h > large_shape)) return plain;
  return select(h > large_shape,
                constant_.load() + drop_from_peak(h, m) - 0.5 * double(p_ + 1) * log_det, plain);
}

template <class T>
T WishartKernel<T>::logpdf(const WishartTerms<T>& terms) {
  const T half = inverse_ ? -0.5 : 0.5,
          body = half * df_.load() * (terms.log_det - scale_.log_det());
  return constant_.load() + body - 0.5 * (terms.trace + double(p_ + 1) * terms.log_det);
}

template <class T>
void WishartKernel<T>::draw(Stream<T>& stream, const Matrix<T>& c) {
  const T smallest_df = df_.load() - double(p_ - 1);
  if (inverse_) {
    draw_bartlett(stream, smallest_df, Bartlett::bt_b, scratch_.lower);
    scratch_.invert_diagonal();
    scratch_.write_inverse(c);
  } else {
    draw_bartlett(stream, smallest_df, Bartlett::b_bt, c);
  }
  scale_.color(c, Fill::lower);
}

Wishart::Wishart(const Stack& df_, const Covariance& scale_, bool inverse_, bool in_cholesky_form_)
    : batch(broadcast({{"df", df_.batch}, {"scale", scale_.batch()}})),
      df(df_),
      scale(scale_),
      inverse(inverse_),
      in_cholesky_form(in_cholesky_form_),
      constant([p = scale.size()](const auto& nu) { return wishart_constant(nu, p); }, df) {}

Cost Wishart::cost() const {
  const Index p = scale.size();
  return {p * p * (inverse ? 2 : 1) + scale.workspace(), double(p * p * p) / 3 + 100};
}

void Wishart::logpdf(const Stack& points, const Shape& shape, double* out) const {
  for_each_group(shape, cost(), [&]<class T>(Group<T>& group) {
    const Input<T> x(group, points);
    const CholeskyFactor<T> c(group.arena, x.values);
    WishartKernel<T> kernel(group, *this);
    const ShortcutFor<T, SmallWishartTerms> small(group, points, scale, inverse);
    ScalarParameter<T> dfs(group, df);
    while (group.next()) {
      T quick = not_a_number;
      if constexpr (std::is_same_v<T, Wide>) {
        if (!in_cholesky_form && small.applies() && all(dfs.load() <= 2 * large_shape))
          quick = kernel.logpdf(small());
        if (all(quick > -infinity)) {
          group.store(quick, out);
          continue;
        }
      }
      x.load();
      if (in_cholesky_form) {
        c.lower[0] = select(is_lower(c.lower), c.lower[0], not_a_number);
        c.invert_diagonal();
      } else {
        factor_point(c);
      }
      group.store(select(quick > -infinity, quick, settle(kernel.logpdf(c), x)), out);
    }
  });
}

void Wishart::sample(Key key, const Shape& shape, double* out) const {
  const Index p = scale.size();
  const Cost work{cost().values + p * p,
                  cost().operations + draw_operations * double(p * (p + 8)) / 2};
  for_each_group(shape, work, [&]<class T>(Group<T>& group) {
    const Matrix<T> c = group.matrix(p, p), x = group.matrix(p, p);
    WishartKernel<T> kernel(group, *this);
    while (group.next()) {
      Stream<T> stream(key, group.first);
      kernel.draw(stream, c);
      if (!in_cholesky_form) {
        gram(c, x, Fill::lower);
        mirror_lower(x);
      }
      group.store(in_cholesky_form ? c : x, out);
    }
  });
}

#define INSTANTIATE(T) template class WishartKernel<T>;
CONJUGANT_FOR_EACH_NUMBER(INSTANTIATE)

}  // namespace conjugant
