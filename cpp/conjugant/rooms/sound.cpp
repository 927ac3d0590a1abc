#include "conjugant/rooms/sound.hpp"

#include <vector>

namespace conjugant::rooms {
namespace {

// The value below which this share of the energies lie, by bisection of its logarithm.
Lane quantile(const std::vector<Lane>& energies, const Lane& mean, double share) {
  Lane low = 1e-9 * mean, high = 2.0 * mean;
  for (int step = 0; step < 8; ++step) {
    const Lane middle = sqrt<Lane>(low * high);
    Lane counts[2] = {0.0, 0.0};
    for (std::size_t t = 0; t < energies.size(); ++t)
      counts[t % 2] += select(energies[t] < middle, 1.0, 0.0);
    const auto is_low = counts[0] + counts[1] < share * double(energies.size());
    low = select(is_low, middle, low), high = select(is_low, high, middle);
  }
  return sqrt<Lane>(low * high);
}

// From each frame's loudness, in parts. In a pause it is steady, at the bottom of its range.
std::vector<double> find_presence(const std::vector<std::vector<Lane>>& parts) {
  std::vector<double> totals(parts[0].size(), 0.0);
  for (const auto& part : parts)
    for (std::size_t t = 0; t < totals.size(); ++t) totals[t] += sum_lanes(part[t]);
  std::vector<double> sorted = totals;
  std::ranges::sort(sorted);
  const double low = sorted[sorted.size() / 20], rise = 0.25 * (sorted.back() - low) + tiny;
  double pauses = tiny;
  for (double& total : totals) {
    total = square(std::clamp((total - low) / rise, 0.0, 1.0));
    pauses += 1 - total;
  }
  // Up to a quarter of the frames, pauses count in full. Beyond that they count ever less.
  const double kept = std::min((double(totals.size()) - pauses + 1) / (3 * pauses), 1.0);
  for (double& total : totals) total += square(kept) * (1 - total);
  return totals;
}

// Replaces each value by its mean over `reach` bins on each side.
void smooth(Field& field, Index reach) {
  std::vector<double> sums(field.bins + 1, 0.0);
  for (Index e = 0; e < field.rows * field.width; ++e) {
    for (Index bin = 0; bin < field.bins; ++bin) sums[bin + 1] = sums[bin] + field.value(bin, e);
    for (Index bin = 0; bin < field.bins; ++bin) {
      const Index low = std::max<Index>(bin - reach, 0),
                  end = std::min(bin + reach + 1, field.bins);
      field.value(bin, e) = (sums[end] - sums[low]) / double(end - low);
    }
  }
}

}  // namespace

void find_scatters(const Field& x, Index pack, Index count, const Lane* weights, Lane* out) {
  with_algebra(x.width / 2, [&]<class H>(H h) {
    std::fill_n(out, count * h.size(), 0.0);
    for (Index t = 0; t < x.rows; ++t) {
      x.prefetch(pack + 1, t);
      typename H::Square outer;
      h.outer(x.at(pack, t), outer);
      for (Index k = 0; k < count; ++k) h.add(weights[t * count + k], outer, out + k * h.size());
    }
  });
}

void normalise(Index p, Lane* a, double load) {
  const AnySize h{p};
  h.add_identity(tiny, a);
  h.scale(1.0 / h.trace(a), a, a);
  h.add_identity(load, a);
}

Sound::Sound(Field spectra, Index reach)
    : x(std::move(spectra)),
      microphones(x.width / 2),
      weights(x.bins, x.rows, 2),
      noise_power(x.bins, 1, 1),
      least_power(x.bins, 1, 1),
      diffuse(x.bins, 1, square(microphones)) {
  std::vector<std::vector<Lane>> loudness(most_ranges, std::vector<Lane>(frames(), 0.0));
  for_each_range(x, [&](Index range, Index first, Index end) {
    for (Index pack = first; pack < end; ++pack) weigh_points(pack, loudness[range]);
  });
  presence = find_presence(loudness);
  for_each_pack(x, [&](Index pack) { find_diffuse_field(pack); });
  smooth(diffuse, reach);
}

void Sound::weigh_points(Index pack, std::vector<Lane>& loudness) {
  std::vector<Lane> energies(frames());
  Lane mean = 0.0;
  for (Index t = 0; t < frames(); ++t) mean += energies[t] = energy_of(x, pack, t);
  mean *= 1 / double(frames());
  const Lane background = 0.003 * mean + 2.0 * quantile(energies, mean, 0.1) + 1e6 * tiny;
  *noise_power.at(pack) = 0.25 * quantile(energies, mean, 0.3);
  *least_power.at(pack) = 1e-7 * mean;
  for (Index t = 0; t < frames(); ++t) {
    const Lane e = energies[t];
    const Lane before = max<Lane>(t > 0 ? energies[t - 1] : 0.0, t > 2 ? energies[t - 3] : 0.0);
    Lane* const w = weights.at(pack, t);
    loudness[t] += w[loudness_weight] = square<Lane>(e / (e + background));
    w[onset_weight] = w[loudness_weight] * square<Lane>(e / (e + before));
  }
}

void Sound::find_diffuse_field(Index pack) {
  std::vector<Lane> of_directions(frames());
  for (Index t = 0; t < frames(); ++t) {
    Lane* const w = weights.at(pack, t);
    w[loudness_weight] *= presence[t], w[onset_weight] *= presence[t];
    of_directions[t] = w[loudness_weight] / energy_of(x, pack, t);
  }
  Lane* const gamma = diffuse.at(pack);
  find_scatters(x, pack, 1, of_directions.data(), gamma);
  for (Index i = 0; i < microphones; ++i)  // the imaginary parts
    std::fill_n(gamma + i * (microphones + 1) + 1, microphones - 1 - i, 0.0);
  normalise(microphones, gamma, 1e-3);
}

MatrixXd Sound::cell_energies() const {
  MatrixXd energies = MatrixXd::Zero(frames(), x.cells);
  for (Index pack = 0; pack < x.packs; ++pack)
    for (Index t = 0; t < frames(); ++t)
      energies(t, pack / packs_per_cell) += sum_lanes(energy_of(x, pack, t)) / cell_bins;
  return energies;
}

}  // namespace conjugant::rooms
