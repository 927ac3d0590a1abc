#include "conjugant/rooms/sharpen.hpp"

#include <vector>

#include "conjugant/rooms/sound.hpp"

namespace conjugant::rooms {
namespace {

// The variance of a normal of this power, given a sum of which it is a part.
CONJUGANT_INLINE Lane overlap(const Lane& power, const Lane& per_energy) {
  return power * max<Lane>(1.0 - power * per_energy, 0.0);
}

}  // namespace

void sharpen(Field& spectra, Index reach) {
  const Index m = spectra.width / 2, frames = spectra.rows;
  const auto sum_of = [m](const Lane* y) CONJUGANT_LAMBDA {
    Complex sum = element(y, 0);
    for (Index k = 1; k < m; ++k) sum.re += y[2 * k], sum.im += y[2 * k + 1];
    return sum;
  };
  for_each_pack(spectra, [&](Index pack) {
    // Errors cancel in the sum. So the more energy cancels in a bin, the larger are its errors.
    std::vector<Lane> running(frames + 1, 0.0);
    Lane cancelled = 0.0;
    for (Index t = 0; t < frames; ++t) {
      const Lane energy = energy_of(spectra, pack, t);
      running[t + 1] = running[t] + energy;
      cancelled += max<Lane>(energy - sum_of(spectra.at(pack, t)).power(), 0.0);
    }
    const Lane error_share = 0.25 * sqrt<Lane>(cancelled / running[frames]);
    for (Index t = 0; t < frames; ++t) {
      const Index low = std::max<Index>(t - reach, 0), end = std::min(t + reach + 1, frames);
      const Lane error =
          error_share * (running[end] - running[low]) * (1 / double(end - low)) + tiny;
      Lane* const y = spectra.at(pack, t);
      const Complex sum = sum_of(y);
      const Lane per_energy = 1.0 / energy_of(spectra, pack, t);
      Lane common = 0.0;
      for (Index k = 0; k < m; ++k) common += overlap(element(y, k).power(), per_energy);
      const Lane kept = common / (common + error);
      for (Index k = 0; k < m; ++k) {
        const Lane share = (1.0 - kept) * element(y, k).power() * per_energy;
        set_element(y, k, {kept * y[2 * k] + share * sum.re, kept * y[2 * k + 1] + share * sum.im});
      }
    }
  });
}

MatrixXd overlaps(const Field& spectra) {
  MatrixXd sums = MatrixXd::Zero(spectra.rows, spectra.width / 2);
  for (Index pack = 0; pack < spectra.packs; ++pack) {
    for (Index t = 0; t < spectra.rows; ++t) {
      const Lane per_energy = 1.0 / energy_of(spectra, pack, t);
      for (Index k = 0; k < sums.cols(); ++k)
        sums(t, k) += sum_lanes(overlap(element(spectra.at(pack, t), k).power(), per_energy));
    }
  }
  return sums;
}

}  // namespace conjugant::rooms
