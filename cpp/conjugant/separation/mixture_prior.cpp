#include "conjugant/separation/source_prior.hpp"

namespace conjugant {
namespace {

// The bins widen away from 0, so that they hold every tail.
struct Histogram {
  static constexpr Index size = 128;

  Histogram(const Packs& values, Index length) {
    const double scale = std::sqrt(total_product(values, values) / double(length)) + 1e-150;
    double sums[size][3] = {};
    for (Index first = 0; first < length; first += lane_count<Wide>) {
      const Wide& x = values[first / lane_count<Wide>];
      Wide place = (x / (abs(x) + scale) + 1.0) * (0.5 * size);
      place = select(place < double(size), place, size - 1.0);
      for (Index i = 0; i < std::min<Index>(lane_count<Wide>, length - first); ++i) {
        double* const bin = sums[Index(lane(place, i))];
        bin[0] += 1, bin[1] += lane(x, i), bin[2] += square(lane(x, i));
      }
    }
    double below = 0;
    for (Index b = 0; b < size; below += sums[b++][0]) {
      const auto at = [&](Packs& each) -> double& {
        return lanes(each[b / lane_count<Wide>])[b % lane_count<Wide>];
      };
      const double count = at(counts) = sums[b][0], mean = sums[b][1] / std::max(count, 1.0);
      at(means) = mean, at(variances) = sums[b][2] / std::max(count, 1.0) - mean * mean;
      at(ranks) = (below + count / 2) / double(length);
    }
  }

  Packs counts = Packs(size / lane_count<Wide>), means = counts, variances = counts;
  Packs ranks = counts;  // the share of the values that lie below a bin's middle
};

class MixturePrior : public SourcePrior {
 public:
  MixturePrior(const Tiles& tiles, const MixtureFamily& settings)
      : SourcePrior(tiles),
        settings_(settings),
        count_(settings.components),
        odds_(count_),
        totals_(3 * count_) {
    mean.assign(tiles.packs, 0.0);
  }

  void draw(Packs& z, const Packs& tau, ChainStreams& streams, bool learn, bool) override {
    std::fill(totals_.begin(), totals_.end(), Wide(0.0));
    invert_spreads();
    streams.begin_pass(2);
    tiles_.for_each_pack([&](Index pack) {
      Stream<Wide> stream = streams.of_pack(pack);
      Wide total = 0.0, chosen = 0.0;
      find_odds(z[pack], tau[pack], total);
      Wide left = total * stream.uniform();
      mean[pack] = middle(0), variance[pack] = spread(0);
      for (Index c = 1; c < count_; ++c) {
        const auto beyond = (left -= odds_[c - 1]) > 0.0;
        chosen = select(beyond, double(c), chosen);
        mean[pack] = select(beyond, middle(c), mean[pack]),
        variance[pack] = select(beyond, spread(c), variance[pack]);
      }
      if (any(tau[pack] > 0.0)) {
        const Wide share = variance[pack] / (variance[pack] + tau[pack]);
        z[pack] = tiles_.masked(pack, mean[pack] + share * (z[pack] - mean[pack]) +
                                          sqrt<Wide>(share * tau[pack]) * stream.normal());
      }
      for (Index c = 0; c < count_; ++c)
        add(c, tiles_.masked(pack, select(chosen == double(c), 1.0, 0.0)), z[pack]);
      labels_[pack] = chosen;
    });
    if (!learn) return;
    update_components(&streams.scalars);
    tiles_.for_each_pack([&](Index pack) {
      for (Index c = 0; c < count_; ++c) {
        const auto member = labels_[pack] == double(c);
        mean[pack] = select(member, middle(c), mean[pack]),
        variance[pack] = select(member, spread(c), variance[pack]);
      }
    });
  }

  double fit(const Packs& z, bool learn) override {
    if (learn) learn_from(Histogram(z, tiles_.length));
    Wide tops = 0.0;
    LogSum logs;
    invert_spreads();
    tiles_.for_each_pack([&](Index pack) {
      Wide total = 0.0, precision = 0.0, pull = 0.0, squared_slopes = 0.0;
      const Wide top = find_odds(z[pack], 0.0, total), inverse = 1.0 / total;
      tops += tiles_.masked(pack, top);
      logs.add(total, tiles_.used[pack], 1);
      for (Index c = 0; c < count_; ++c) {
        const Wide precise = odds_[c] * inverse * square(quiet_inverse_sds_[c]);
        precision += precise, pull += precise * middle(c);
        squared_slopes += precise * square<Wide>((z[pack] - middle(c)) * quiet_inverse_sds_[c]);
      }
      variance[pack] = 1.0 / precision, mean[pack] = pull * variance[pack];
      curvature[pack] = tiles_.masked(
          pack, precision - squared_slopes + square<Wide>(precision * z[pack] - pull));
    });
    return sum_lanes(tops) + logs.total() - 0.5 * log_two_pi * double(tiles_.length);
  }

  void rescale(double c) override {
    hyper.segment(count_, count_) *= c;
    hyper.tail(count_) *= c * c;
    for (Index pack = 0; pack < tiles_.packs; ++pack) mean[pack] *= c, variance[pack] *= c * c;
  }

  double centre() const override { return hyper.head(count_).dot(hyper.segment(count_, count_)); }

  void shift_hyperparameters(double shift) override {
    hyper.segment(count_, count_).array() += shift;
  }

  double log_rescale_ratio(double c) const override {
    const double means =
        hyper.segment(count_, count_).squaredNorm() / (2 * settings_.mean_variance);
    const double inverses = settings_.scale * hyper.tail(count_).cwiseInverse().sum();
    return double(count_) * (1 - 2 * settings_.shape) * std::log(c) - means * (c * c - 1) -
           inverses * (1 / (c * c) - 1);
  }

 private:
  double& weight(Index c) { return hyper[c]; }
  double& middle(Index c) { return hyper[count_ + c]; }
  double& spread(Index c) { return hyper[2 * count_ + c]; }

  // Expectation-maximisation needs many steps, which on a histogram cost next to nothing. It starts
  // with equal weights, at the quantiles.
  void learn_from(const Histogram& bins) {
    const auto step = [&](auto find_shares) {
      std::fill(totals_.begin(), totals_.end(), Wide(0.0));
      for (std::size_t i = 0; i < bins.counts.size(); ++i) {
        const Wide weight = bins.counts[i] / find_shares(i);
        for (Index c = 0; c < count_; ++c) {
          add(c, weight * odds_[c], bins.means[i]);
          totals_[3 * c + 2] += weight * odds_[c] * bins.variances[i];
        }
      }
      update_components(nullptr);
    };
    if (hyper.size() == 0) {
      hyper.setOnes(3 * count_);
      step([&](std::size_t i) {
        const Wide place = bins.ranks[i] * double(count_);
        for (Index c = 0; c < count_; ++c)
          odds_[c] = select(place >= double(c) && place < double(c + 1), 1.0, 0.0);
        return 1.0;
      });
      hyper.tail(count_) *= 2;
    }
    for (int repeat = 0; repeat < 12; ++repeat) {
      invert_spreads();
      step([&](std::size_t i) {
        Wide total = 0.0;
        return find_odds(bins.means[i], 0.0, total), total;
      });
    }
  }

  void invert_spreads() { quiet_inverse_sds_ = hyper.tail(count_).cwiseSqrt().cwiseInverse(); }

  // Each component's weight × density, less the factor exp(result), and their total.
  CONJUGANT_INLINE Wide find_odds(const Wide& z, const Wide& tau, Wide& total) {
    Wide top = -infinity;
    Wide* const inverse_sd = inverse_sds_.data();
    for (Index c = 0; c < count_; ++c) {
      inverse_sd[c] =
          any(tau > 0.0) ? inverse_sqrt<Wide>(spread(c) + tau) : Wide(quiet_inverse_sds_[c]);
      odds_[c] = -0.5 * square<Wide>((z - middle(c)) * inverse_sd[c]);
      top = max(top, odds_[c]);
    }
    for (Index c = 0; c < count_; ++c)
      total += odds_[c] = weight(c) * inverse_sd[c] * exp<Wide>(odds_[c] - top);
    return top;
  }

  CONJUGANT_INLINE void add(Index c, const Wide& share, const Wide& s) {
    const Wide deviation = s - middle(c);
    totals_[3 * c] += share, totals_[3 * c + 1] += share * deviation,
        totals_[3 * c + 2] += share * deviation * deviation;
  }

  // Draws from the conditionals, or takes their centres without a stream.
  void update_components(Stream<double>* stream) {
    const auto gamma = [&](double shape) { return stream ? stream->gamma(shape).value() : shape; };
    for (Index c = 0; c < count_; ++c) {
      const double n = sum_lanes(totals_[3 * c]), sum = sum_lanes(totals_[3 * c + 1]),
                   squares = sum_lanes(totals_[3 * c + 2]);
      const double precision = 1 / settings_.mean_variance + n / spread(c);
      const double move = (sum / spread(c) - middle(c) / settings_.mean_variance) / precision +
                          (stream ? stream->normal() / std::sqrt(precision) : 0);
      middle(c) += move;
      spread(c) =
          (settings_.scale + 0.5 * std::max(squares - 2 * move * sum + n * move * move, 0.0)) /
          gamma(settings_.shape + n / 2);
      weight(c) = gamma(settings_.concentration + n);
    }
    hyper.head(count_) /= hyper.head(count_).sum();
  }

  const MixtureFamily settings_;
  const Index count_;
  VectorXd quiet_inverse_sds_;  // without noise
  Packs odds_;
  Packs totals_;  // for each component: its count, and the sums of deviations and their squares
  Packs inverse_sds_ = Packs(count_), labels_ = Packs(tiles_.packs);
};

}  // namespace

std::unique_ptr<SourcePrior> MixtureFamily::make(const Tiles& tiles) const {
  return std::make_unique<MixturePrior>(tiles, *this);
}

}  // namespace conjugant
