#include "conjugant/rooms/talkers.hpp"

#include <numbers>

#include "conjugant/math/triangular.hpp"

namespace conjugant::rooms {
namespace {

// Scales the entries off the diagonal by √2. Then tr(a b) is the dot product of two such.
void balance(const AnySize& h, Lane* a) {
  h.scale(std::numbers::sqrt2, a, a);
  for (Index i = 0; i < h.p; ++i) a[h.diagonal(i)] *= 1 / std::numbers::sqrt2;
}

// total += x x', for the rows of x read as plain doubles.
void add_gram(const Matrix<Lane>& x, MatrixXd& total) {
  MatrixXd part(x.rows, x.rows);
  const Index length = x.cols * lanes_per_pack;
  gram(Matrix<double>{lanes(x[0]), x.rows, length, x.row_stride * lanes_per_pack, 1},
       view_of(part).transposed());
  add_lower(view_of(part).transposed(), view_of(total).transposed());
}

}  // namespace

Directions::Directions(const Sound& sound, Index first_bin, Index end_bin)
    : sound_(sound),
      first_pack_(std::min(first_bin / cell_bins, sound.x.cells - 1) * packs_per_cell),
      u_(std::max(
             std::min(cells_in(end_bin), sound.x.cells) * cell_bins - first_pack_ * lanes_per_pack,
             cell_bins),
         sound.frames(), sound.x.width) {
  const AnySize h{sound.microphones};
  for_each_pack(u_, [&](Index pack) {
    const Index own = first_pack_ + pack;
    std::vector<Lane> weights(u_.rows);
    for (Index t = 0; t < u_.rows; ++t)
      weights[t] = sound.weights.at(own, t)[onset_weight] / energy_of(sound.x, own, t);
    AnySize::Square whitener;
    find_scatters(sound.x, own, 1, weights.data(), whitener);
    normalise(h.p, whitener, 0.01 / double(h.p));
    h.whitener(whitener);
    for (Index t = 0; t < u_.rows; ++t) {
      Lane* const u = u_.at(pack, t);
      for (Index i = 0; i < h.p; ++i)
        set_element(u, i, h.lower_times(whitener, sound.x.at(own, t), i));
      const Lane unit = inverse_sqrt(energy_of(u_, pack, t));
      for (Index e = 0; e < u_.width; ++e) u[e] *= unit;
    }
  });
}

VectorXd Directions::onsets() const {
  std::vector<Lane> sums(u_.rows, 0.0);
  for (Index pack = 0; pack < u_.packs; ++pack)
    for (Index t = 0; t < u_.rows; ++t)
      sums[t] += sound_.weights.at(first_pack_ + pack, t)[onset_weight];
  return VectorXd::NullaryExpr(u_.rows, [&](Index t) { return sum_lanes(sums[t]); });
}

MatrixXd Directions::likeness(const std::vector<Index>& frames) const {
  const AnySize h{sound_.microphones};
  const Index count = std::ssize(frames), packs_at_once = 1 + 64 / h.size();
  Arena arena;
  const auto signatures = arena.matrix<Lane>(count, packs_at_once * h.size());
  std::vector<Lane> weights(u_.rows);
  MatrixXd total = MatrixXd::Zero(count, count);
  for (Index pack = 0; pack < u_.packs; ++pack) {
    Lane weight_sum = tiny;
    for (Index t = 0; t < u_.rows; ++t)
      weight_sum += weights[t] = sound_.weights.at(first_pack_ + pack, t)[onset_weight];
    AnySize::Square mean;
    find_scatters(u_, pack, 1, weights.data(), mean);
    h.scale(1.0 / weight_sum, mean, mean);
    const Index place = pack % packs_at_once * h.size();
    for (Index row = 0; row < count; ++row) {
      Lane* const signature = &signatures(row, place);
      h.outer(u_.at(pack, frames[row]), signature);
      h.add(-1.0, mean, signature);
      h.scale(weights[frames[row]], signature, signature);
      balance(h, signature);
    }
    if ((pack + 1) % packs_at_once && pack + 1 < u_.packs) continue;
    check_interrupt();
    add_gram(signatures.block(0, 0, count, place + h.size()), total);
  }
  mirror_lower(view_of(total).transposed());
  return total;
}

MatrixXd Directions::distances(const Field& shares, Index run) const {
  const AnySize h{sound_.microphones};
  const Index classes = shares.width;
  Arena arena;
  // Column 2k + half has class k's weights in that half of the frames.
  const auto weights = arena.zeros<Lane>(u_.rows, 2 * classes);
  const auto signatures = arena.matrix<Lane>(2 * classes, h.size());
  MatrixXd products = MatrixXd::Zero(classes, classes);
  double bins = tiny;
  for (Index pack = 0; pack < u_.packs; ++pack) {
    check_interrupt();
    std::vector<Lane> sums(2 * classes, tiny);
    Lane onsets = 0.0;
    for (Index t = 0; t < u_.rows; ++t) {
      const Lane onset = sound_.weights.at(first_pack_ + pack, t)[onset_weight];
      onsets += onset;
      for (Index k = 0, half = t / run % 2; k < classes; ++k)
        sums[2 * k + half] += weights(t, 2 * k + half) =
            onset * shares.at(first_pack_ + pack, t)[k];
    }
    find_scatters(u_, pack, 2 * classes, weights.data, signatures.data);
    for (Index c = 0; c < 2 * classes; ++c) {
      h.scale(1.0 / sums[c], &signatures(c, 0), &signatures(c, 0));
      balance(h, &signatures(c, 0));
    }
    for (Index j = 0; j < classes; ++j)
      for (Index k = 0; k < classes; ++k)
        products(j, k) +=
            sum_lanes<Lane>(onsets * h.dot(&signatures(2 * j, 0), &signatures(2 * k + 1, 0)));
    bins += sum_lanes(onsets);
  }
  return MatrixXd::NullaryExpr(classes, classes, [&](Index j, Index k) {
    return (products(j, j) + products(k, k) - products(j, k) - products(k, j)) /
           (bins * (1 - 1 / double(h.p)));
  });
}

Field cross_phases(const Sound& sound, const Field& shares, double contrast) {
  const Index classes = shares.width, p = sound.microphones;
  Field sums(shares.bins, classes, 2 * p);
  for_each_pack(sums, [&](Index pack) {
    std::vector<Lane> means(classes, 0.0);
    Lane onsets = tiny;
    for (Index t = 0; t < sound.frames(); ++t) {
      const Lane onset = sound.weights.at(pack, t)[onset_weight];
      onsets += onset;
      for (Index k = 0; k < classes; ++k) means[k] += onset * shares.at(pack, t)[k];
    }
    for (Lane& mean : means) mean *= contrast / onsets;
    std::fill_n(sums.at(pack), classes * 2 * p, 0.0);
    for (Index t = 0; t < sound.frames(); ++t) {
      const Lane* const x = sound.x.at(pack, t);
      AnySize::Vector phases;
      for (Index i = 1; i < p; ++i) {
        const Complex cross = element(x, i) * element(x, 0).conj();
        const Lane unit = inverse_sqrt<Lane>(cross.power() + tiny * tiny);
        set_element(phases, i, cross * (unit * sound.weights.at(pack, t)[onset_weight]));
      }
      for (Index k = 0; k < classes; ++k) {
        const Lane share = shares.at(pack, t)[k] - means[k];
        for (Index e = 2; e < 2 * p; ++e) sums.at(pack, k)[e] += share * phases[e];
      }
    }
  });
  return sums;
}

Field direct_paths(const Sound& sound, const MatrixXd& delays, const VectorXd& signs) {
  const AnySize h{sound.microphones};
  Field scales(sound.x.bins, delays.rows(), h.size());
  for (Index k = 0; k < delays.rows(); ++k) {
    AnySize::Vector phases, steps, path;  // a step turns the phases on by one pack
    for (Index i = 0; i < h.p; ++i) {
      const double angle = -2 * std::numbers::pi * delays(k, i);
      for (Index bin = 0; bin < lanes_per_pack; ++bin) {
        lanes(phases[2 * i])[bin] = signs[i] * std::cos(angle * double(bin));
        lanes(phases[2 * i + 1])[bin] = signs[i] * std::sin(angle * double(bin));
      }
      set_element(steps, i, {std::cos(angle * lanes_per_pack), std::sin(angle * lanes_per_pack)});
    }
    for (Index pack = 0; pack < scales.packs; ++pack) {
      const Lane* const gamma = sound.diffuse.at(pack);
      for (Index i = 0; i < h.p; ++i) {
        set_element(path, i, element(phases, i) * sqrt<Lane>(0.5 * gamma[h.diagonal(i)]));
        set_element(phases, i, element(phases, i) * element(steps, i));
      }
      h.outer(path, scales.at(pack, k));
      h.add(0.5, gamma, scales.at(pack, k));
    }
  }
  return scales;
}

}  // namespace conjugant::rooms
