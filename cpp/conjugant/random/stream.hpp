// Random streams belong to items. The counter is (item, position), so a draw depends on neither
// the thread nor the lane that computes it, nor on what happens to other items.
#pragma once

#include "conjugant/random/philox.hpp"

namespace conjugant {

// A gamma draw in a form that cannot underflow: its value is base · exp(log_boost).
template <class T>
struct GammaDraw {
  T base, log_boost;

  T value() const;
  T root() const;  // √value
  T log_value() const;
};

// The streams of lane_count<T> consecutive items, the first of which is a multiple of that count.
template <class T>
class Stream {
 public:
  // Each call moves `position` on by one, or by one for every two values that it fills.
  Stream(Key key, std::uint64_t first_item, std::uint64_t position = 0)
      : key_(key), first_item_(first_item), position_(position) {}

  void fill_uniform(T* out, Index count);  // on (0, 1), both ends excluded
  void fill_normal(T* out, Index count);
  GammaDraw<T> gamma(const T& shape);  // with unit scale

  // The same as df = chi(df) for each in turn.
  void replace_by_chi(T* df, Index count, Index stride);

  T uniform() { return one(&Stream::fill_uniform); }
  T normal() { return one(&Stream::fill_normal); }
  T chi(const T& df) { return 1.4142135623730950488 * gamma(0.5 * df).root(); }

 private:
  T one(void (Stream::*fill)(T*, Index)) {
    T value;
    (this->*fill)(&value, 1);
    return value;
  }
  template <class Transform>
  void fill_pairs(T* out, Index count, Transform transform);

  Key key_;
  std::uint64_t first_item_, position_;
};

}  // namespace conjugant
