#include "conjugant/models/screen.hpp"

#include <algorithm>

#include "conjugant/runtime/groups.hpp"

namespace conjugant {
namespace {

constexpr Index batches_per_half = 8;

// The variance of a stream of values of moderate size.
template <class T>
struct Spread {
  T sum = 0.0, squares = 0.0;
  double count = 0;

  CONJUGANT_INLINE void add(const T& x) { sum += x, squares += x * x, ++count; }
  T variance() const { return (squares - sum * sum / count) / (count - 1); }
};

}  // namespace

// A bounded transform stands in for the ranks, and means of batches for the autocorrelations.
void screen_chains(const double* values, Index chains, Index draws, Index count, double* concern) {
  const Index length = draws / (2 * batches_per_half);
  if (length == 0) return void(std::fill_n(concern, count, 1e300));
  const Shape batch{count};
  for_each_group_of<Lane>(batch, 20.0 * double(chains * draws), [&](Group<Lane>& group) {
    const Matrix<Lane> x = group.matrix(chains * draws);

    while (group.next()) {
      for (Index i = 0; i < x.rows; ++i) {
        const double* const row = values + i * count + group.first;
        if (group.count == lane_count<Lane>) std::memcpy(lanes(x[i]), row, sizeof(Lane));
        else
          for (int k = 0; k < lane_count<Lane>; ++k)
            lanes(x[i])[k] = row[std::min<Index>(k, group.count - 1)];
      }
      Lane centre, scale, poison = 0.0;  // from the quartiles of a few draws
      for (int k = 0; k < lane_count<Lane>; ++k) {
        double few[31];
        for (Index i = 0; i < 31; ++i) few[i] = max(lane(x[i * x.rows / 31], k), -infinity);
        std::sort(few, few + 31);
        lanes(centre)[k] = few[15], lanes(scale)[k] = few[23] - few[7] + 1e-300;
      }
      for (Index i = 0; i < x.rows; ++i)
        poison += 0.0 * x[i], x[i] = (x[i] - centre) / (abs<Lane>(x[i] - centre) + scale);
      Lane worst = 0.0;
      for (const bool folded : {false, true}) {
        Spread<Lane> single, batches, halves;
        for (Index half = 0; half < 2 * chains; ++half) {
          const Lane* next = &x[half / 2 * draws + half % 2 * (draws - batches_per_half * length)];
          Lane half_sum = 0.0;
          for (Index b = 0; b < batches_per_half; ++b) {
            Spread<Lane> part;
            for (Index i = 0; i < length; ++i) part.add(folded ? abs(*next++) : *next++);
            single.sum += part.sum, single.squares += part.squares, single.count += part.count;
            batches.add(part.sum / part.count);
            half_sum += part.sum / part.count;
          }
          halves.add(half_sum / double(batches_per_half));
        }
        // R-hat² - 1 is about the variance between halves, and the effective size its inverse.
        const Lane between = halves.variance() / single.variance() / 0.02;
        const Lane slowness =
            batches.variance() / single.variance() * (100.0 / (2 * batches_per_half));
        worst = max(worst, select(single.variance() > 0.0, max(between, slowness), 1e300));
      }
      group.store(select(poison == 0.0, worst, infinity), concern);
    }
  });
}

}  // namespace conjugant
