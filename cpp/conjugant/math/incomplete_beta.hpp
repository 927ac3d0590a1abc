// The tails of the Beta distribution, and their inverse. Those of the gamma and the t are special
// cases. A point x is given by its odds u/d = x/(1 - x), so that both ends keep their digits.
#pragma once

#include "conjugant/math/elementary.hpp"

namespace conjugant {

class IncompleteBeta {
 public:
  using Mask = MaskOf<Wide>;
  static constexpr double largest_u = 1e300;

  // It costs nothing if they are the shapes that it has already.
  void set_shapes(const Wide& a, const Wide& b);

  // P(X > x) where is_upper, and P(X <= x) elsewhere, for u and d in [0, ∞].
  Wide tail(const Wide& u, const Wide& d, const Mask& is_upper) const;

  // The u at which the tails are these, of which the smaller is exact. It is u · exp(beyond), where
  // `beyond` is 0 unless that lies outside [2⁻¹⁰²², largest_u].
  struct Root {
    Wide u, beyond;
    Wide value() const { return u * exp(beyond); }
  };
  Root invert(const Wide& lower, const Wide& upper, const Wide& d) const;

 private:
  struct Point;
  struct Tail;
  Point point_at(const Wide& u, const Wide& d) const;
  Tail tail_at(const Point& point, const Mask& is_upper) const;
  Wide fraction(const Point& point, const Mask& is_upper, const Mask& skipped) const;
  Wide beside_pole(const Point& point, const Mask& is_upper, const Mask& needed) const;
  Wide saddlepoint(const Point& point, const Mask& is_upper) const;
  Wide first_guess(const Wide& lower, const Wide& upper) const;

  Wide a_ = not_a_number, b_ = not_a_number;
  Wide peak_ = 0.0;  // the highest density of the log-odds
};

}  // namespace conjugant
