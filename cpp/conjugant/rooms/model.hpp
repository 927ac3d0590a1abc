// The room model. At each frequency, xₜ ~ complex Normal(0, Σₖ vₖₜ Rₖ). The classes are the sources
// and, last, the noise, whose power v is known and the same in all frames.
#pragma once

#include <optional>

#include "conjugant/rooms/sound.hpp"

namespace conjugant::rooms {

struct RoomState {
  Field covariances;  // R: (classes, p²)
  Field powers;       // v: (frames, classes)

  Index classes() const { return covariances.rows; }
  Index sources() const { return classes() - 1; }
};

// A start from rough spectra of the sources, (frames, 2 sources). Covariances that are given are
// taken as they are.
RoomState start_room(const Sound& sound, const Field& rough, const Field* covariances);

// The priors are v ~ InverseGamma(α, α μ), where μ pools v over nearby bins, and for R an inverse
// Wishart about the diffuse field.
struct ClimbPlan {
  Index passes;
  double shape;                        // α
  Index reach;                         // of the pooling, in bins on each side
  std::optional<double> prior_frames;  // the weight of R's prior. Without one, R stays as it is
};

// Steps towards the posterior mode of log v and R.
void climb(const Sound& sound, RoomState& state, const ClimbPlan& plan);

// z = (Σₖ vₖ Rₖ)⁻¹ x, as spectra (frames, 2 p).
Field precision_weighted(const Sound& sound, const RoomState& state);
// The Wiener filter: the spectra (frames, 2 sources) of vₖ Rₖ z at one microphone.
Field images(const RoomState& state, const Field& z, Index microphone);

// Σ v Rᵢᵢ over the bins and frames: each class's energy at each microphone (p × classes).
MatrixXd energies(const RoomState& state, Index p);

// out ← Σₖ vₖ Rₖ.
template <class H>
CONJUGANT_INLINE void mix(H h, Index classes, const Lane* v, const Lane* r, Lane* out) {
  h.scale(v[0], r, out);
  for (Index k = 1; k < classes; ++k) h.add(v[k], r + k * h.size(), out);
}

}  // namespace conjugant::rooms
