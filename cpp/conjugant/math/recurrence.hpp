// Covariances whose factor is a recurrence with one number of memory:
//
//   xᵢ = readᵢ hᵢ + noiseᵢ eᵢ,    hᵢ₊₁ = decayᵢ hᵢ + gainᵢ eᵢ,    h₀ = 0,  eᵢ ~ N(0, 1).
//
// Markov and intraclass matrices have this form, and marginals and conditionals keep it, so that
// everything costs O(n). The steps are the rows of an n × 4 matrix.
#pragma once

#include <cstdint>

#include "conjugant/runtime/stack.hpp"

namespace conjugant::recurrence {

enum Column { read, noise, decay, gain };

// The n variances.
void variances(const Stack& steps, double* out);

// The steps of the `count` variables with keep[i] set: on their own, or given all the others.
void marginal(const Stack& steps, const bool* keep, Index count, double* out);
void conditional(const Stack& steps, const bool* keep, Index count, double* out);

// The sum of the squares below the diagonal of L₂⁻¹ L₁, for the factors L₁ of `steps` and L₂ of
// `model`.
void mismatch(const Stack& steps, const Stack& model, const Shape& batch, double* out);

}  // namespace conjugant::recurrence
