// What is asked of a batch of posteriors.
#pragma once

#include "conjugant/engine/prior.hpp"
#include "conjugant/engine/rows.hpp"

namespace conjugant {

// Where to write the answers of `Posterior`, for each item. What is null is not computed.
struct PosteriorOutputs {
  double* fault = nullptr;
  double* log_evidence = nullptr;  // NaN with a fault
  double* upper = nullptr;
  // These five come together.
  double *loc = nullptr, *row_root = nullptr, *row_log_det = nullptr, *scale_root = nullptr,
         *scale_log_det = nullptr;
};

void find_posterior(const Stack& moments, const Prior& prior, const Shape& batch,
                    const PosteriorOutputs& out);

// The log-density of each row given the moments and the rows before it: NaN while the posterior is
// improper.
void one_step_densities(const Stack& moments, const Prior& prior, const Rows& rows,
                        const Shape& batch, double* out);

}  // namespace conjugant
