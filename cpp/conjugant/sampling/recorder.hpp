// Writes the states of chains to outputs of shape (chains, draws, data sets, ...).
#pragma once

#include "conjugant/runtime/stack.hpp"
#include "conjugant/sampling/chains.hpp"

namespace conjugant {

// For `count` consecutive items of the batch (chains, data sets), one in each lane.
class Recorder {
 public:
  Recorder() = default;
  Recorder(const Schedule& schedule, Index sets, Index first, Index count)
      : draws_(schedule.draws),
        sets_(sets),
        first_(first),
        count_(count),
        start_(start_of(0)),
        step_(sets == 1 ? draws_ : 1),
        is_even_(start_of(count - 1) == start_ + step_ * (count - 1)) {}

  template <class T>
  void write(Index draw, const T* values, Index size, double* out) const {
    out += draw * sets_ * size;
    if (is_even_) return store_items(values, size, count_, out + start_ * size, step_ * size);
    for (Index i = 0; i < count_; ++i)
      for (Index e = 0; e < size; ++e) out[start_of(i) * size + e] = lane(values[e], i);
  }

 private:
  // The place of an item's first draw.
  Index start_of(Index i) const {
    const Index item = first_ + i;
    return item / sets_ * draws_ * sets_ + item % sets_;
  }

  Index draws_ = 0, sets_ = 1, first_ = 0, count_ = 0, start_ = 0, step_ = 0;
  bool is_even_ = true;  // whether the items' places lie `step_` apart
};

}  // namespace conjugant
