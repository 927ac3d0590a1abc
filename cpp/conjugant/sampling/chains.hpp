// The one driver of every sampler: warm-up, thinning, progress and Ctrl-C. A sampler has
//
//   void sweep(bool tuning);   one pass over its conditionals; step sizes adapt only while tuning
//   void record(Index draw);   writes its state to the outputs
#pragma once

#include <vector>

#include "conjugant/random/philox.hpp"
#include "conjugant/runtime/threads.hpp"

namespace conjugant {

struct Schedule {
  Index chains, warmup, draws, thin;
  Key key;
  std::atomic<Index>* sweeps_done;  // summed over all chains, for a progress bar

  Index sweeps() const { return warmup + draws * thin; }
};

// Runs a sampler that holds this many chains, at about this many multiply-adds a sweep.
template <class Sampler>
void run_chains(Sampler& sampler, const Schedule& schedule, Index chains, double operations) {
  const Index sweeps_between_looks = 1 + Index(1e5 / operations);
  Index unreported = 0;
  const auto sweep = [&](bool tuning) {
    sampler.sweep(tuning);
    if (++unreported < sweeps_between_looks) return;
    *schedule.sweeps_done += chains * unreported;
    unreported = 0;
    check_interrupt();
  };
  for (Index i = 0; i < schedule.warmup; ++i) sweep(true);
  for (Index draw = 0; draw < schedule.draws; ++draw) {
    for (Index i = 0; i < schedule.thin; ++i) sweep(false);
    sampler.record(draw);
  }
  *schedule.sweeps_done += chains * unreported;
}

// A sampler whose sweep is a list of blocks, each of which renews some parameters given the rest.
template <class Sampler>
struct SweepOfBlocks {
  std::vector<void (Sampler::*)()> blocks;
  bool is_tuning = false;

  void sweep(bool tuning) {
    is_tuning = tuning;
    for (const auto block : blocks) (static_cast<Sampler*>(this)->*block)();
  }
};

// The step size of a random walk in one dimension, which tunes itself to accept 44% of its moves.
template <class T>
struct StepSize {
  T value;
  double trials = 0;

  void tune(const MaskOf<T>& accepted) {
    const double rate = 1 / std::sqrt(++trials);
    value *= select(accepted, std::exp(0.56 * rate), std::exp(-0.44 * rate));
  }
};

}  // namespace conjugant
