// The gamma function in forms that keep their digits when the argument is large. Each leaves out
// the terms of size a log a, which cancel in every density. Errors are below 1e-14 · max(1, |f|).
#pragma once

#include "conjugant/math/elementary.hpp"

namespace conjugant {

// a log a - a - log Γ(a): the log-density of log Y at its mode, for Y ~ Gamma(a).
template <class T>
T gamma_peak(const T& a);

// exp(gamma_peak(a)), with a relative error below 2e-15.
Wide gamma_height(const Wide& a);

// log Γ(a).
template <class T>
T log_gamma(const T& a);

// log Γ(a + h) - log Γ(a) - h log a, for a + h > 0. It tends to 0 as a grows, and is 0 at a = ∞.
template <class T>
T log_gamma_ratio(const T& a, const T& h);

// log a - ψ(a), which is about 1/(2a).
template <class T>
T digamma_gap(const T& a);

// a log(y/a) - (y - a): how far the log-density of log Y at y lies below gamma_peak(a).
// The caller passes y - a too, since it often knows that more exactly than y.
template <class T>
T gamma_drop(const T& a, const T& y, const T& excess);

// log Γₚ(a + h) - log Γₚ(a), for the multivariate gamma function, given a - (p - 1)/2.
template <class T>
T log_multigamma_ratio(const T& smallest, const T& h, Index p);

}  // namespace conjugant
