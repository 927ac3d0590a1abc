#include "conjugant/distributions/tails.hpp"

#include "conjugant/math/incomplete_beta.hpp"
#include "conjugant/runtime/groups.hpp"

namespace conjugant {
namespace {

constexpr std::int64_t lower_tail = 0, upper_tail = -1;  // as masks

// out = f(an IncompleteBeta to use, the stacks' values).
template <class F, class... Stacks>
void map_tails(const Shape& batch, double* out, F f, const Stacks&... stacks) {
  for_each_group_of<Wide>(batch, 2000, [&](Group<Wide>& group) {
    IncompleteBeta beta;
    [&](auto&&... arguments) {
      while (group.next()) group.store(f(beta, arguments.load()...), out);
    }(ScalarParameter<Wide>(group, stacks)...);
  });
}

// Y/b is the odds of Beta(a, b) for a b so large that it might be infinite. Returns that b.
Wide as_gamma(IncompleteBeta& beta, const Wide& a) {
  const Wide b = min(max(a, 1.0) * 0x1p128, 1e300);
  beta.set_shapes(a, b);
  return b;
}

// T²/2b is the odds of Beta(½, b), with b = df/2. Returns b.
Wide as_student(IncompleteBeta& beta, const Wide& df) {
  const Wide b = min(max(0.5 * df, 1e-300), 0x1p128);
  beta.set_shapes(0.5, b);
  return b;
}

template <bool IsUpper>
Wide gamma_tail(IncompleteBeta& beta, const Wide& y, const Wide& a) {
  const Wide shrink = select(a > 1e200, 0x1p-400, 1.0),
             b = as_gamma(beta, shrink * a);  // still a step
  return beta.tail(max(Wide(0.0), shrink * y), b, IsUpper ? upper_tail : lower_tail);
}

}  // namespace

void gamma_cdf(const Shape& batch, double* out, const Stack& y, const Stack& a) {
  map_tails(batch, out, gamma_tail<false>, y, a);
}

void gamma_survival(const Shape& batch, double* out, const Stack& y, const Stack& a) {
  map_tails(batch, out, gamma_tail<true>, y, a);
}

void gamma_quantile(const Shape& batch, double* out, const Stack& lower, const Stack& upper,
                    const Stack& a) {
  const auto quantile = [](IncompleteBeta& beta, const Wide& p, const Wide& q, const Wide& shape) {
    const Wide b = as_gamma(beta, shape);
    // So large a shape is its own quantile, to rounding.
    return select(shape > 1e100 && min(p, q) > 0.0, shape, beta.invert(p, q, b).value());
  };
  map_tails(batch, out, quantile, lower, upper, a);
}

void beta_cdf(const Shape& batch, double* out, const Stack& above, const Stack& below,
              const Stack& a, const Stack& b) {
  const auto cdf = [](IncompleteBeta& beta, const Wide& u, const Wide& d, const Wide& first,
                      const Wide& second) {
    beta.set_shapes(first, second);
    return beta.tail(max(Wide(0.0), u), max(Wide(0.0), d), lower_tail);
  };
  map_tails(batch, out, cdf, above, below, a, b);
}

void beta_odds(const Shape& batch, double* out, const Stack& lower, const Stack& upper,
               const Stack& a, const Stack& b) {
  const auto odds = [](IncompleteBeta& beta, const Wide& p, const Wide& q, const Wide& first,
                       const Wide& second) {
    beta.set_shapes(first, second);
    return beta.invert(p, q, 1.0).value();
  };
  map_tails(batch, out, odds, lower, upper, a, b);
}

void student_cdf(const Shape& batch, double* out, const Stack& t, const Stack& df) {
  const auto cdf = [](IncompleteBeta& beta, const Wide& x, const Wide& nu) {
    constexpr double far = 0x1p490;  // beyond it, x² may overflow, and the tail is a power law
    const Wide b = as_student(beta, nu);
    Wide tail = 0.5 * beta.tail(0.5 * square(min(Wide(far), abs(x))), b, upper_tail);
    for (int i = 0; any(abs(x) > far) && i < lane_count<Wide>; ++i)
      lanes(tail)[i] *= std::pow(max(1.0, std::abs(lane(x, i)) / far), -lane(nu, i));
    return select(x > 0.0, 1.0 - tail, tail);
  };
  map_tails(batch, out, cdf, t, df);
}

void student_quantile(const Shape& batch, double* out, const Stack& lower, const Stack& upper,
                      const Stack& df) {
  const auto quantile = [](IncompleteBeta& beta, const Wide& p, const Wide& q, const Wide& nu) {
    const Wide b = as_student(beta, nu), outside = 2.0 * min(p, q);
    const auto [u, beyond] = beta.invert(1.0 - outside, outside, b);
    const Wide distance = sqrt<Wide>(2.0 * u) * exp<Wide>(0.5 * beyond);
    return select(p < q, -distance, distance);
  };
  map_tails(batch, out, quantile, lower, upper, df);
}

}  // namespace conjugant
