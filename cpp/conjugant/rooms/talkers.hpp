// What tells talkers apart before anything is known of them: the signatures of frames and of
// classes, and the delays of the direct paths.
#pragma once

#include <vector>

#include "conjugant/rooms/sound.hpp"

namespace conjugant::rooms {

// The directions u of the points of a sound, whitened in each bin and of unit length. A signature
// is a mean of u uᴴ under the onset weights. The sound must outlive this.
class Directions {
 public:
  // Only the bins from `first_bin` up to `end_bin` count, in whole cells.
  Directions(const Sound& sound, Index first_bin, Index end_bin);

  // The sum of each frame's onset weights.
  VectorXd onsets() const;
  // The inner products of these frames' signatures, less the mean signature.
  MatrixXd likeness(const std::vector<Index>& frames) const;
  // The squared distances between the classes' signatures, where 1 is that from a single direction
  // to the mean. It multiplies estimates from alternate runs of `run` frames, so noise adds
  // nothing.
  MatrixXd distances(const Field& shares, Index run) const;

 private:
  const Sound& sound_;
  const Index first_pack_;
  Field u_;
};

// Spectra (classes, 2 p): the phase of each microphone behind microphone 0, summed over the onsets
// of each class. A point's share counts less `contrast` times the class's mean share in its bin.
Field cross_phases(const Sound& sound, const Field& shares, double contrast);

// The scales (classes, p²) of the priors: (d dᴴ + Γ) / 2, for the direct path d with
// dᵢ = signᵢ √Γᵢᵢ exp(-2π j bin · delayᵢ). `delays` (classes × p) are in frame lengths.
Field direct_paths(const Sound& sound, const MatrixXd& delays, const VectorXd& signs);

}  // namespace conjugant::rooms
