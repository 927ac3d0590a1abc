// Small complex matrices on lanes. A Hermitian or lower-triangular p × p matrix is p² reals: entry
// (i, j) below the diagonal has its real part at [i][j] and its imaginary part at [j][i]. A vector
// is p pairs of a real and an imaginary part.
#pragma once

#include "conjugant/runtime/errors.hpp"
#include "conjugant/runtime/lanes.hpp"

namespace conjugant::rooms {

inline constexpr int most_microphones = 6;  // in one fit

struct Complex {
  Lane re, im;

  CONJUGANT_INLINE Complex conj() const { return {re, -im}; }
  CONJUGANT_INLINE Complex operator-() const { return {-re, -im}; }
  CONJUGANT_INLINE Complex operator*(const Lane& c) const { return {re * c, im * c}; }
  CONJUGANT_INLINE Complex operator*(const Complex& b) const {
    return {re * b.re - im * b.im, re * b.im + im * b.re};
  }
  CONJUGANT_INLINE Lane power() const { return re * re + im * im; }
  // this += a b, as four multiply-adds.
  CONJUGANT_INLINE void add(const Complex& a, const Complex& b) {
    re = re + a.re * b.re - a.im * b.im;
    im = im + a.re * b.im + a.im * b.re;
  }
};

CONJUGANT_INLINE Complex element(const Lane* x, Index i) { return {x[2 * i], x[2 * i + 1]}; }
CONJUGANT_INLINE void set_element(Lane* x, Index i, const Complex& value) {
  x[2 * i] = value.re, x[2 * i + 1] = value.im;
}

// The algebra of one size, which is a Fixed (and then unrolled) or an Index.
template <class Size>
struct Hermitian {
  static constexpr bool is_fixed = !std::is_same_v<Size, Index>;
  static constexpr int capacity = is_fixed ? int(Size()) : most_microphones;
  using Square = Lane[capacity * capacity];
  using Vector = Lane[2 * capacity];

  Size p;

  CONJUGANT_INLINE Index size() const { return p * p; }
  // Calls f(i) for first <= i < end.
  template <class F>
  CONJUGANT_INLINE void each(Index first, Index end, F f) const {
    if constexpr (is_fixed) {
      CONJUGANT_UNROLL
      for (Index i = 0; i < capacity; ++i)
        if (i >= first && i < end) f(i);
    } else {
      for (Index i = first; i < end; ++i) f(i);
    }
  }
  // Calls f(e) for each of the p² reals.
  template <class F>
  CONJUGANT_INLINE void each_real(F f) const {
    each(0, p, [&](Index i) CONJUGANT_LAMBDA {
      each(0, p, [&](Index j) CONJUGANT_LAMBDA { f(i * p + j); });
    });
  }

  // Entry (i, j), for i > j.
  CONJUGANT_INLINE Complex below(const Lane* a, Index i, Index j) const {
    return {a[i * p + j], a[j * p + i]};
  }
  CONJUGANT_INLINE void set_below(Lane* a, Index i, Index j, const Complex& value) const {
    a[i * p + j] = value.re, a[j * p + i] = value.im;
  }
  CONJUGANT_INLINE Index diagonal(Index i) const { return i * (p + 1); }
  // Any entry of a Hermitian matrix.
  CONJUGANT_INLINE Complex entry(const Lane* a, Index i, Index j) const {
    return i > j ? below(a, i, j) : i < j ? below(a, j, i).conj() : Complex{a[diagonal(i)], 0.0};
  }

  CONJUGANT_INLINE void copy(const Lane* a, Lane* out) const {
    each_real([&](Index e) CONJUGANT_LAMBDA { out[e] = a[e]; });
  }
  CONJUGANT_INLINE void clear(Lane* a) const {
    each_real([&](Index e) CONJUGANT_LAMBDA { a[e] = 0.0; });
  }
  // out ← c a.
  CONJUGANT_INLINE void scale(const Lane c, const Lane* a, Lane* out) const {
    each_real([&](Index e) CONJUGANT_LAMBDA { out[e] = c * a[e]; });
  }
  // total += c a.
  CONJUGANT_INLINE void add(const Lane c, const Lane* a, Lane* total) const {
    each_real([&](Index e) CONJUGANT_LAMBDA { total[e] += c * a[e]; });
  }
  CONJUGANT_INLINE void add_identity(const Lane& c, Lane* a) const {
    each(0, p, [&](Index i) CONJUGANT_LAMBDA { a[diagonal(i)] += c; });
  }
  CONJUGANT_INLINE Lane trace(const Lane* a) const {
    Lane sum = 0.0;
    each(0, p, [&](Index i) CONJUGANT_LAMBDA { sum += a[diagonal(i)]; });
    return sum;
  }
  // Doubles the entries off the diagonal. Then tr(a b) is dot(a, b).
  CONJUGANT_INLINE void fold(Lane* a) const {
    scale(2.0, a, a);
    each(0, p, [&](Index i) CONJUGANT_LAMBDA { a[diagonal(i)] *= 0.5; });
  }
  CONJUGANT_INLINE Lane dot(const Lane* a, const Lane* b) const {
    Lane total = 0.0;
    each(0, p, [&](Index i) CONJUGANT_LAMBDA {  // a sum for each row hides the latency
      Lane sum = a[i * p] * b[i * p];
      each(1, p, [&](Index j) CONJUGANT_LAMBDA { sum += a[i * p + j] * b[i * p + j]; });
      total = i ? total + sum : sum;
    });
    return total;
  }
  // |x|².
  CONJUGANT_INLINE Lane energy(const Lane* x) const {
    Lane sum = element(x, 0).power();
    each(1, p, [&](Index i) CONJUGANT_LAMBDA { sum += element(x, i).power(); });
    return sum;
  }

  // out ← x xᴴ.
  CONJUGANT_INLINE void outer(const Lane* x, Lane* out) const {
    each(0, p, [&](Index i) CONJUGANT_LAMBDA {
      const Complex own = element(x, i);
      each(0, i,
           [&](Index j) CONJUGANT_LAMBDA { set_below(out, i, j, own * element(x, j).conj()); });
      out[diagonal(i)] = own.power();
    });
  }

  // Element i of l x, for a lower-triangular l.
  CONJUGANT_INLINE Complex lower_times(const Lane* l, const Lane* x, Index i) const {
    Complex sum = element(x, i) * l[diagonal(i)];
    each(0, i, [&](Index j) CONJUGANT_LAMBDA { sum.add(below(l, i, j), element(x, j)); });
    return sum;
  }
  // Element i of a x, for a Hermitian a.
  CONJUGANT_INLINE Complex times(const Lane* a, const Lane* x, Index i) const {
    return with_above(lower_times(a, x, i), a, x, i);
  }
  // x ← l x.
  CONJUGANT_INLINE void multiply_lower(const Lane* l, Lane* x) const {
    each(0, p, [&](Index up) CONJUGANT_LAMBDA {
      set_element(x, p - 1 - up, lower_times(l, x, p - 1 - up));
    });
  }
  // x ← lᴴ x.
  CONJUGANT_INLINE void multiply_adjoint(const Lane* l, Lane* x) const {
    each(0, p, [&](Index i) CONJUGANT_LAMBDA {
      set_element(x, i, with_above(element(x, i) * l[diagonal(i)], l, x, i));
    });
  }

  // a ← L, where a = L Lᴴ, but with the reciprocals of its diagonal.
  CONJUGANT_INLINE void factor(Lane* a) const {
    each(0, p, [&](Index j) CONJUGANT_LAMBDA {
      Lane pivot = a[diagonal(j)];
      each(0, j, [&](Index k) CONJUGANT_LAMBDA { pivot -= below(a, j, k).power(); });
      const Lane inverse = a[diagonal(j)] = inverse_sqrt(pivot);
      each(j + 1, p, [&](Index i) CONJUGANT_LAMBDA {
        Complex sum = below(a, i, j);
        each(0, j,
             [&](Index k) CONJUGANT_LAMBDA { sum.add(-below(a, i, k), below(a, j, k).conj()); });
        set_below(a, i, j, sum * inverse);
      });
    });
  }
  // From what `factor` leaves to L⁻¹.
  CONJUGANT_INLINE void invert_factor(Lane* l) const {
    each(0, p, [&](Index j) CONJUGANT_LAMBDA {
      each(j + 1, p, [&](Index i) CONJUGANT_LAMBDA {
        Complex sum = below(l, i, j) * l[diagonal(j)];
        each(j + 1, i, [&](Index k) CONJUGANT_LAMBDA { sum.add(below(l, i, k), below(l, k, j)); });
        set_below(l, i, j, sum * -l[diagonal(i)]);
      });
    });
  }
  // a ← W, the lower-triangular matrix with W a Wᴴ = I.
  CONJUGANT_INLINE void whitener(Lane* a) const { factor(a), invert_factor(a); }
  // l ← lᴴ l.
  CONJUGANT_INLINE void adjoint_gram(Lane* l) const {
    each(0, p, [&](Index i) CONJUGANT_LAMBDA {
      each(0, i, [&](Index j) CONJUGANT_LAMBDA {
        Complex sum = below(l, i, j) * l[diagonal(i)];
        each(i + 1, p,
             [&](Index k) CONJUGANT_LAMBDA { sum.add(below(l, k, i).conj(), below(l, k, j)); });
        set_below(l, i, j, sum);
      });
      Lane sum = square(l[diagonal(i)]);
      each(i + 1, p, [&](Index k) CONJUGANT_LAMBDA { sum += below(l, k, i).power(); });
      l[diagonal(i)] = sum;
    });
  }

  // The rest are called once for a pack, not for each frame.

  // a ← a⁻¹. Returns the determinant of a to the power -1/2.
  __attribute__((noinline)) Lane invert(Lane* a) const {
    whitener(a);
    Lane product = 1.0;
    each(0, p, [&](Index i) CONJUGANT_LAMBDA { product *= a[diagonal(i)]; });
    adjoint_gram(a);
    return product;
  }
  // out ← r a r.
  __attribute__((noinline)) void sandwich(const Lane* r, const Lane* a, Lane* out) const {
    each(0, p, [&](Index j) CONJUGANT_LAMBDA {
      Vector column, middle;
      each(0, p, [&](Index i) CONJUGANT_LAMBDA { set_element(column, i, entry(r, i, j)); });
      each(0, p, [&](Index i) CONJUGANT_LAMBDA { set_element(middle, i, times(a, column, i)); });
      each(j, p, [&](Index i) CONJUGANT_LAMBDA {
        const Complex value = times(r, middle, i);
        out[j * p + i] = value.im, out[i * p + j] = value.re;  // the diagonal keeps the second
      });
    });
  }

 private:
  // Adds the part of element i of a x that comes from above the diagonal.
  CONJUGANT_INLINE Complex with_above(Complex sum, const Lane* a, const Lane* x, Index i) const {
    each(i + 1, p,
         [&](Index j) CONJUGANT_LAMBDA { sum.add(below(a, j, i).conj(), element(x, j)); });
    return sum;
  }
};

// For work that is not worth unrolling.
using AnySize = Hermitian<Index>;

// Calls f(algebra) with the unrolled algebra of p × p matrices, for the loops over frames.
template <class F>
void with_algebra(Index p, F f) {
  if (p < 2 || p > most_microphones) fail("a fit takes 2 to ", most_microphones, " microphones");
  with_fixed<most_microphones>(p, [&]<int P>(Fixed<P>) {
    if constexpr (P > 1) f(Hermitian<Fixed<P>>{});
  });
}

}  // namespace conjugant::rooms
