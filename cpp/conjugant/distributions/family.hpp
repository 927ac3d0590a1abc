// What the families share. Each has the members
//
//   Shape batch;                                        the broadcast shape of its parameters
//   void logpdf(const Stack& x, const Shape& shape, double* out) const;
//   void sample(Key key, const Shape& shape, double* out) const;
//
// where `shape` is the batch shape of the output, to which `batch` and x broadcast. The parameters
// have been checked, and the caller keeps them alive.
#pragma once

#include "conjugant/math/elementary.hpp"
#include "conjugant/random/stream.hpp"
#include "conjugant/runtime/groups.hpp"

namespace conjugant {

// A scalar function of some parameters, computed once for each of their own items. That happens at
// its first use, since draws, moments and quantiles need no normalising constants.
class Derived {
 public:
  template <class F, class... Stacks>
  explicit Derived(F f, const Stacks&... parameters)
      : compute_([=] {
          const Shape batch = broadcast({NamedShape{"a parameter", parameters.batch}...});
          std::unique_ptr<double[]> values(new double[item_count(batch)]);
          map_scalars(batch, values.get(), f, parameters...);
          return new Table{Stack::of(values.get(), batch), std::move(values)};
        }) {}
  Derived(Derived&& other) noexcept
      : compute_(std::move(other.compute_)), table_(other.table_.exchange(nullptr)) {}
  ~Derived() { delete table_.load(); }

  // Threads that come at once each compute it, and keep the first result. A lock could deadlock
  // with Python's, which a long computation takes to look for Ctrl-C.
  const Stack& stack() const {
    if (const Table* none = nullptr; !table_) {
      const Table* const own = compute_();
      if (!table_.compare_exchange_strong(none, own)) delete own;
    }
    return table_.load()->stack;
  }

 private:
  struct Table {
    Stack stack;
    std::unique_ptr<double[]> values;
  };
  std::function<const Table*()> compute_;
  mutable std::atomic<const Table*> table_ = nullptr;
};

// Kernels may give NaN or -∞ for a point that is outside the support or holds a NaN. This settles
// which: NaN if and only if the point holds one. It may reload the points.
template <class T, class... Points>
CONJUGANT_INLINE T settle(const T& logpdf, const Points&... points) {
  const auto ordinary = logpdf > -infinity;
  if (all(ordinary)) [[likely]]
    return logpdf;
  T verdict = -infinity;
  for (const Matrix<T>& x : {points.load()...})
    for (Index e = 0; e < x.size(); ++e) verdict = select(x[e] == x[e], verdict, not_a_number);
  return select(ordinary, logpdf, verdict);
}

// out = logpdf(x, parameters...), under the same rule.
template <class F, class... Stacks>
void score_scalars(const Shape& shape, double* out, F logpdf, const Stack& points,
                   const Stacks&... parameters) {
  const auto settled = [&]<class T>(const T& x, const auto&... values) CONJUGANT_LAMBDA {
    const T result = logpdf(x, values...);
    if (all(result > -infinity)) [[likely]]
      return result;
    return select(x == x, select(result == result, result, -infinity), not_a_number);
  };
  map_scalars(shape, out, settled, points, parameters...);
}

// out = draw(stream, parameters...).
template <class F, class... Stacks>
void draw_scalars(Key key, const Shape& shape, double* out, F draw, const Stacks&... parameters) {
  for_each_scalar_group(shape, [&]<class T>(Group<T>& group) {
    [&](auto&&... values) {
      while (group.next()) {
        Stream<T> stream(key, group.first);
        group.store(T(draw(stream, values.load()...)), out);
      }
    }(ScalarParameter<T>(group, parameters)...);
  });
}

// a log x, which is 0 at a = 0 even where x = 0.
template <class T>
CONJUGANT_INLINE T times_log(const T& a, const T& log_x) {
  return select(a == 0.0, 0.0, a * log_x);
}

// Above this shape, densities switch to forms in which the terms of size a log a never appear.
inline constexpr double large_shape = 100;

// The price of a normal draw, in multiply-adds.
inline constexpr double draw_operations = 40;

}  // namespace conjugant
