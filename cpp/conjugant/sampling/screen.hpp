// A quick look at every scalar of a run, to find the few that deserve the full diagnostics.
#pragma once

#include "conjugant/runtime/registers.hpp"

namespace conjugant {

// For draws of shape (chains, draws, count): how worrying each scalar looks. It is about 1 where
// R-hat is 1.01 or the effective sample size is 100 a chain, and ∞ where a draw is not finite.
void screen_chains(const double* values, Index chains, Index draws, Index count, double* concern);

}  // namespace conjugant
