// A mixture of complex angular Gaussians, which says whose each point of the spectra is from its
// direction alone. Class k has the density q⁻ᵖ, where q = xᴴ Rₖ⁻¹ x det(Rₖ)^(1/p). Its weight in a
// frame is shared among nearby frequencies, which keeps a talker in one class at all of them.
#pragma once

#include <optional>
#include <vector>

#include "conjugant/rooms/sound.hpp"

namespace conjugant::rooms {

// One step of tempered expectation-maximisation.
struct MixturePass {
  Index half_powers;  // the density is taken as q^(-half_powers / 2)
  Index reach;        // the bins on each side that share the classes' weights
  bool on_onsets;     // whether points count by their onset weight, or by their loudness
};

struct MixturePlan {
  std::vector<MixturePass> passes;  // the last only finds the shares
  // The weight of the inverse-Wishart prior of each R, in frames. Without one, R stays as given.
  std::optional<double> prior_frames;
};

struct Mixture {
  Field covariances;  // (classes, p²)
  Field shares;       // (frames, classes), which add up to 1
  MatrixXd activity;  // frames × classes: the weighted shares before the last pass, over all bins
};

// `scales` (classes, p²) are those of the priors, and the start. `activity` (frames × classes) has
// the classes' weights for the first pass, or is empty.
Mixture fit_mixture(const Sound& sound, const Field& scales, const MatrixXd& activity,
                    const MixturePlan& plan);

// The spectra (frames, 2 classes) of each class's share of microphone 0.
Field shared_out(const Sound& sound, const Field& shares);

}  // namespace conjugant::rooms
