// The one climb to a mode: iterated conditional modes, over the blocks of a sampler that has no
// stream. Besides its `blocks`, the sampler has
//
//   T log_posterior();             less a constant
//   void write_signature(T* out);  numbers that change, relative to their size, when its state does
#pragma once

#include "conjugant/math/elementary.hpp"
#include "conjugant/runtime/matrix.hpp"

namespace conjugant {

// Calls sweep(its number) until that says that every lane has settled.
template <class Sweep>
void sweep_until_settled(Index most_sweeps, const Sweep& sweep) {
  for (Index number = 0; number < most_sweeps && !sweep(number); ++number) check_interrupt();
}

// `heights` gets the log posterior after each of the first blocks, and in its last place the final
// one: NaN if `most_sweeps` were not enough. `signatures` is room for two, one in each row.
template <class Sampler, class T>
void climb(Sampler& sampler, Index most_sweeps, const Matrix<T>& signatures,
           const Matrix<T>& heights) {
  auto converged = T(0.0) > 0.0;
  Index steps = 0;
  sweep_until_settled(most_sweeps, [&](Index sweep) -> bool {
    for (const auto block : sampler.blocks) {
      (sampler.*block)();
      if (steps + 1 < heights.size()) heights[steps++] = sampler.log_posterior();
    }
    sampler.write_signature(&signatures(sweep % 2, 0));
    if (sweep == 0) return false;
    T change = 0.0;
    for (Index j = 0; j < signatures.cols; ++j)
      change += abs<T>(signatures(0, j) / signatures(1, j) - 1.0);
    // Rounding can keep an ill-conditioned climb from the tolerance, which therefore widens slowly.
    converged = change < 1e-13 * (1 + square(double(sweep) / 10));
    return all(converged);
  });
  T* const last = &heights[heights.size() - 1];
  std::fill(&heights[steps], last + 1, sampler.log_posterior());
  *last = select(converged, *last, not_a_number);
}

}  // namespace conjugant
