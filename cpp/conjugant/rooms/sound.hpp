// A recording's spectra at one frame length, with what every stage needs to know of them.
#pragma once

#include <vector>

#include "conjugant/math/eigen.hpp"
#include "conjugant/rooms/field.hpp"
#include "conjugant/rooms/hermitian.hpp"

namespace conjugant::rooms {

// The columns of Sound::weights.
enum Weight { loudness_weight, onset_weight };

struct Sound {
  // The diffuse field is averaged over `reach` bins on each side.
  Sound(Field spectra, Index reach);

  Index frames() const { return x.rows; }

  // The mean of the energy in each frame (row) and cell (column).
  MatrixXd cell_energies() const;

  const Field x;
  const Index microphones;
  // For each frame: near 0 in a pause, which has nothing to teach about the sources, and else 1.
  std::vector<double> presence;
  // With e = |x|², the loudness weight (e / (e + the bin's background))² is near 1 where anyone
  // speaks. The onset weight is that times (e / (e + the e just before))², which is near 1 where
  // echoes have not yet arrived. Both include the presence.
  Field weights;
  Field noise_power;  // one for each bin, from its quiet frames
  Field least_power;  // which is added to every variance
  Field diffuse;      // Γ: the real part of the mean direction x xᴴ / |x|², with trace about 1

 private:
  // Adds the loudness weights to each frame's sum.
  void weigh_points(Index pack, std::vector<Lane>& loudness);
  void find_diffuse_field(Index pack);
};

// |x|² for one row of spectra, which is never 0.
inline Lane energy_of(const Field& x, Index pack, Index row) {
  return AnySize{x.width / 2}.energy(x.at(pack, row)) + tiny;
}

// out[k] ← Σₜ weights[t · count + k] xₜ xₜᴴ over the rows of a pack, for k < count.
void find_scatters(const Field& x, Index pack, Index count, const Lane* weights, Lane* out);

// Scales a matrix to trace 1, and adds `load` to its diagonal.
void normalise(Index p, Lane* a, double load);

}  // namespace conjugant::rooms
