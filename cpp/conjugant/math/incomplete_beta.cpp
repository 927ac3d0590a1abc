// With y = 1 - x and n = a + b, the log-odds have the density xᵃ yᵇ / B(a, b). A tail is that
// density times a continued fraction in λ = a - n x, which is how far x lies below the mean.
#include "conjugant/math/incomplete_beta.hpp"

#include "conjugant/math/gamma.hpp"

namespace conjugant {
namespace {

using Mask = IncompleteBeta::Mask;

// Near the mean the fraction takes about 7 ∛min(a, b) terms. Above this, a formula is as accurate.
constexpr double huge_shape = 1e8;

Wide clamp(const Wide& x, const Wide& low, const Wide& high) { return max(low, min(high, x)); }

// A sum with its rounding errors. Its exponential keeps all digits even when it is near -700.
struct Exponent {
  Wide high = 0.0, low = 0.0;

  void add(const Wide& term) {
    const Wide sum = high + term, taken = sum - high;
    low += select(sum > -1e4, (high - (sum - taken)) + (term - taken), 0.0);
    high = sum;
  }

  // Adds a log(mass / a) - excess, where excess = mass - a.
  void add_drop(const Wide& a, const Wide& mass, const Wide& excess) {
    const Wide step = excess / a;
    const Mask far = step < -0.5 || step > 4.0;
    const Wide near = a * log1pmx<Wide>(select(far, 0.0, step));
    if (!any(far)) return add(near);
    const Mask tiny = mass < 1e-100;
    const Reduced<Wide> ratio(clamp(select(tiny, mass * 0x1p400, mass) / a, 1e-300, 1e300));
    const Wide twos = ratio.k - select(tiny, 400.0, 0.0);
    // Ten bits of a, times the large part of the logarithm, are exact.
    const Wide head = reinterpret<Wide>(bits_of(a) >> 43 << 43), large = twos * log_two_high;
    const Wide small = ratio.f + log1pmx_near_zero<Wide>(ratio.f, twos * log_two_low);
    add(select(far, head * large, near));
    add(select(far, (a - head) * large + a * small, 0.0));
    add(select(far, -excess, 0.0));
  }
};

}  // namespace

struct IncompleteBeta::Point {
  Wide x, y, nx, ny, lambda;
  Exponent drop;  // log(density / peak)
  Wide density;
};

struct IncompleteBeta::Tail {
  Wide value;
  Wide per_density;  // value / density, also where both underflow
};

void IncompleteBeta::set_shapes(const Wide& a, const Wide& b) {
  // With both so large, the distribution is a point to rounding, and stays one when they shrink.
  const Wide shrink = select(min(a, b) > 1e200, 0x1p-400, 1.0);
  const Wide first = max(a * shrink, 1e-300), second = max(b * shrink, 1e-300);
  if (all(first == a_ && second == b_)) return;
  a_ = first, b_ = second;
  peak_ = gamma_height(min(a_, b_)) * (gamma_height(max(a_, b_)) / gamma_height(a_ + b_));
}

IncompleteBeta::Point IncompleteBeta::point_at(const Wide& u, const Wide& d) const {
  const Wide total = u + d, stretch = (a_ + b_) / total, y = d / total;
  Point point{u / total, y, u * stretch, d * stretch, a_ * y - u * (b_ / total), {}, 0.0};
  point.drop.add_drop(a_, point.nx, -point.lambda);
  point.drop.add_drop(b_, point.ny, point.lambda);
  point.density = peak_ * (1.0 + point.drop.low) * exp(point.drop.high);
  return point;
}

// tail / density, by the even part of DLMF 8.17.22, summed by Steed's method. It converges quickly
// for the lower tail if λ > x - y, and otherwise for the upper one, which is its mirror image.
Wide IncompleteBeta::fraction(const Point& point, const Mask& is_upper, const Mask& skipped) const {
  const Wide a = select(is_upper, b_, a_), x = select(is_upper, point.y, point.x),
             nx = select(is_upper, point.ny, point.nx), bx = select(is_upper, a_, b_) * x,
             one_plus_y = 1.0 + select(is_upper, point.x, point.y),
             lead = 1.0 + select(is_upper, -point.lambda, point.lambda);
  Wide inverse = 1.0 / (a + 1.0), ratio = 0.0, term = select(skipped, 0.0, 1.0), rest = 0.0;
  const Wide first = a * inverse * lead;
  for (double i = 1; any(term != 0.0); ++i) {
    const Wide shared = i * (bx - i * x) * inverse,
               numerator = shared * ((a + (i - 1)) * inverse) * (nx + (i - 1) * x);
    inverse = 1.0 / (a + (2 * i + 1));
    const Wide carried = numerator * ratio;
    ratio = 1.0 / (i + shared + (a + i) * inverse * (lead + i * one_plus_y) + carried);
    term *= (i == 1 ? numerator : -carried) * ratio;
    term = select(abs(term) > 0x1p-56 * abs(first + rest) && abs(term) < infinity, term, 0.0);
    rest += term;
  }
  return 1.0 / (first + rest);
}

// With a tiny shape a, nearly all the mass lies at 0, and 1 - the lower tail would lose its digits.
// So this takes the upper tail at the place x₀ where its fraction starts to converge, and adds
// ∫ tᵃ⁻¹ (1 - t)ᵇ⁻¹ dt from x to x₀, term by term. The lower tail for a tiny b is the mirror image.
Wide IncompleteBeta::beside_pole(const Point& point, const Mask& is_upper,
                                 const Mask& needed) const {
  const Point anchor = point_at(a_ + 1.0, b_ + 1.0);
  const Wide a = select(is_upper, a_, b_), b = select(is_upper, b_, a_),
             x0 = select(is_upper, anchor.x, anchor.y);
  const Wide log_share =
      log(select(is_upper, point.nx, point.ny)) - log(select(is_upper, anchor.nx, anchor.ny));
  const Wide share = exp(log_share);
  Wide sum = -expm1<Wide>(a * log_share) / a, power = exp<Wide>(a * log_share),
       term = select(needed, 1.0, 0.0);
  for (double i = 1; any(term != 0.0); ++i) {
    term *= (i - b) * x0 / i, power *= share;
    term = select(abs(term) > 0x1p-60, term, 0.0);
    sum += term * (1.0 - power) / (a + i);
  }
  return anchor.density * (fraction(anchor, is_upper, !needed) + sum * exp<Wide>(-b * log1p(-x0)));
}

// Lugannani and Rice's formula, whose error falls as min(a, b)^(-3/2).
Wide IncompleteBeta::saddlepoint(const Point& point, const Mask& is_upper) const {
  const Wide outward = select(is_upper, -point.lambda, point.lambda),
             size = sqrt<Wide>(-2.0 * point.drop.high), z = select(outward < 0.0, -size, size),
             sd = sqrt<Wide>(a_ / (a_ + b_) * b_),
             skew = select(is_upper, a_ - b_, b_ - a_) / (a_ + b_) / (3.0 * sd);
  Wide normal;
  for (int i = 0; i < lane_count<Wide>; ++i)
    lanes(normal)[i] = 0.5 * std::erfc(lane(z, i) / std::numbers::sqrt2);
  return normal + exp<Wide>(point.drop.high - 0.5 * log_two_pi) *
                      select(size < 5e-4, skew, sd / outward - 1.0 / z);
}

IncompleteBeta::Tail IncompleteBeta::tail_at(const Point& point, const Mask& is_upper) const {
  const Mask is_above = point.lambda < point.x - point.y, is_other = is_above ^ is_upper;
  const Mask is_huge = min(a_, b_) > huge_shape && point.drop.high > -50.0;
  const Wide ratio = fraction(point, is_above, is_huge), direct = point.density * ratio;
  Wide value = select(is_other, 1.0 - direct, direct);
  if (any(is_huge)) value = select(is_huge, saddlepoint(point, is_upper), value);
  if (const Mask cancels = is_other && value < 0.25 && select(is_upper, a_, b_) < 0.4; any(cancels))
    value = select(cancels, beside_pole(point, is_upper, cancels), value);
  return {value, select(is_other || is_huge, value / point.density, ratio)};
}

Wide IncompleteBeta::tail(const Wide& u, const Wide& d, const Mask& is_upper) const {
  const Mask at_low = u == 0.0, at_end = at_low || d == 0.0 || u == infinity;
  const Point point = point_at(select(at_end, 1.0, u), select(at_end, 1.0, d));
  return select(at_end, select(at_low ^ is_upper, 0.0, 1.0),
                clamp(tail_at(point, is_upper).value, 0.0, 1.0));
}

// The log-odds less their mode: a Cornish-Fisher expansion, within the bounds that the power laws
// of the two tails set.
Wide IncompleteBeta::first_guess(const Wide& lower, const Wide& upper) const {
  const Wide log_lower = log(lower), log_upper = log(upper), log_peak = log(peak_), n = a_ + b_;
  const Wide t = sqrt<Wide>(-2.0 * min(log_lower, log_upper)),  // Abramowitz and Stegun, 26.2.22
      size = t - (2.30753 + 0.27061 * t) / (1.0 + t * (0.99229 + 0.04481 * t));
  const Wide z = select(lower < upper, -size, size), from_a = 1.0 / a_, from_b = 1.0 / b_,
             variance = from_a * (1.0 + 0.5 * from_a) + from_b * (1.0 + 0.5 * from_b);
  const Wide least = (log_lower + log(a_) - log_peak - n * log1p(a_ * from_b)) * from_a,
             most = (n * log1p(b_ * from_a) + log_peak - log_upper - log(b_)) * from_b;
  return min(max(z * sqrt(variance) - (z * z + 2.0) / 6.0 * (from_a - from_b), least), most);
}

// The log of a tail is concave in log u. Each step takes its slope to change exponentially, which
// is exact far out on either side, and converges cubically.
IncompleteBeta::Root IncompleteBeta::invert(const Wide& lower, const Wide& upper,
                                            const Wide& d) const {
  constexpr double least_u = 0x1p-1022;
  const Mask is_upper = upper < lower;
  const Wide prob = select(is_upper, upper, lower), inward = select(is_upper, -1.0, 1.0);
  Mask active = prob > 0.0;
  const Wide guess = a_ * (d / b_) * exp(first_guess(lower, upper));
  Root root{select(active, min(max(guess, least_u), largest_u), 1.0), 0.0};
  Wide low = 0.0, high = infinity;  // they bracket the root
  for (int iteration = 0; iteration < 200 && any(active); ++iteration) {
    const Point point = point_at(root.u, d);
    const Tail tail = tail_at(point, is_upper);
    Wide gap = log<Wide>(prob / tail.value);
    if (const Mask underflows = min(prob, tail.value) < 1e-300; any(underflows)) {
      const Wide log_tail = point.drop.high + log(peak_) + log(tail.per_density);
      gap = select(underflows, log(prob) - select(tail.value < 1e-300, log_tail, log(tail.value)),
                   gap);
    }
    const Wide newton = inward * gap * tail.per_density,
               bend = gap * min(inward * point.lambda * tail.per_density - 1.0, 0.0),
               bounded = max(bend, -0.9);
    const Wide step = select(abs(bend) > 1e-9, newton * (log1p(bounded) / bounded), newton);
    const Mask rises = inward * gap > 0.0;
    low = select(rises, root.u, low), high = select(rises, high, root.u);
    const Mask is_outside = (rises && root.u == largest_u) || (!rises && root.u == least_u);
    const Mask is_last = (abs(gap) < 2e-6 && abs(step) < 2e-6) || abs(step) < epsilon ||
                         abs(gap) < 2 * epsilon || high - low < 2 * epsilon * low;
    Wide next = select(abs(step) < 0.5, root.u + root.u * expm1(step), root.u * exp(step));
    next = clamp(next, least_u, largest_u);
    const Wide middle = sqrt(max(low, least_u)) * sqrt(min(high, largest_u));
    // Where the tail falls as exp(-u), steps from far outside would creep.
    next = select(next > low && next < high && gap < 1e4, next, select(is_last, root.u, middle));
    if (any(active && is_outside)) {  // there the outer tail is a power of u
      const Wide power = log<Wide>(tail_at(point, rises).value / select(rises, upper, lower));
      root.beyond = select(active && is_outside, power / select(rises, b_, -a_), root.beyond);
    }
    root.u = select(active && !is_outside, next, root.u);
    active = active && !is_outside && !is_last;
  }
  root.u = select(prob > 0.0, root.u, select(prob == 0.0, select(is_upper, infinity, 0.0), prob));
  return root;
}

}  // namespace conjugant
