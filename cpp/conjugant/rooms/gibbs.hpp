// The Gibbs sampler of the room model: the classes' signals given v and R, then each v and each R
// given its signals. Under these priors the frequencies are independent.
#pragma once

#include "conjugant/rooms/model.hpp"
#include "conjugant/sampling/chains.hpp"

namespace conjugant::rooms {

// v ~ InverseGamma(α, α μ), and R ~ complex InverseWishart(p + ν, ν Ψ), whose mean is Ψ.
struct RoomPrior {
  double shape;   // α
  double frames;  // ν
};

struct RoomPosterior {
  Field means;  // the sources' spectra at microphone 0: (frames, 2 sources)
  // Their variances (frames × sources), and the part of them that lies between the chains' means,
  // for each source. Both are summed over the bins.
  MatrixXd variances;
  VectorXd between_chains;
  // Each class's energy at each microphone, summed over the bins and frames. It has a column of
  // (microphones, classes) for each (chain, draw).
  MatrixXd energies;
  RoomState last;  // of the last chain
};

// `centres` holds Ψ and μ, and the known power of the noise. Every chain begins at `start`. The
// schedule counts a sweep for each pack.
RoomPosterior sample_room(const Field& x, const RoomState& centres, const RoomState& start,
                          const RoomPrior& prior, const Schedule& schedule);

}  // namespace conjugant::rooms
