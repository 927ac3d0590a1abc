#include "conjugant/sampling/screen.hpp"

#include <algorithm>
#include <utility>

#include "conjugant/runtime/groups.hpp"

namespace conjugant {
namespace {

constexpr Index batches_per_half = 8;

// The variance of a stream of values of moderate size.
struct Spread {
  Lane sum = 0.0, squares = 0.0;
  double count = 0;

  CONJUGANT_INLINE void add(const Lane& x) { sum += x, squares += x * x, ++count; }
  Lane variance() const { return (squares - sum * sum / count) / (count - 1); }
};

// The spreads of single draws, of the means of batches, and of the means of half-chains.
struct Levels {
  Spread single, batches, halves;
  Lane half_sum = 0.0;

  void add_batch(const Lane& sum, const Lane& squares, double length) {
    single.sum += sum, single.squares += squares, single.count += length;
    batches.add(sum / length);
    half_sum += sum / length;
  }
  void end_half() { halves.add(std::exchange(half_sum, 0.0) / double(batches_per_half)); }

  // R-hat² - 1 is about the variance between halves, and the effective size its inverse.
  Lane concern() const {
    const Lane between = halves.variance() / 0.02,
               slowness = batches.variance() * (100.0 / (2 * batches_per_half));
    return select(single.variance() > 0.0, max(between, slowness) / single.variance(), 1e300);
  }
};

}  // namespace

// A bounded transform stands in for the ranks, and means of batches for the autocorrelations.
void screen_chains(const double* values, Index chains, Index draws, Index count, double* concern) {
  const Index length = draws / (2 * batches_per_half), total = chains * draws;
  if (length == 0) return void(std::fill_n(concern, count, 1e300));
  const Shape batch{count};
  for_each_group_of<Lane>(batch, 20.0 * double(total), [&](Group<Lane>& group) {
    while (group.next()) {
      Lane centre, scale, number;  // the first two from the quartiles of a few draws
      for (int k = 0; k < lane_count<Lane>; ++k) {
        const double* const own = values + group.first + std::min<Index>(k, group.count - 1);
        double few[31];
        for (Index i = 0; i < 31; ++i) few[i] = max(own[i * total / 31 * count], -infinity);
        std::sort(few, few + 31);
        lanes(centre)[k] = few[15], lanes(scale)[k] = few[23] - few[7] + 1e-300;
        lanes(number)[k] = k;
      }
      const auto load = [&, used = number < double(group.count)](Index row)
                            CONJUGANT_LAMBDA -> Lane {
        const auto* const from = reinterpret_cast<const char*>(values + row * count + group.first);
        __builtin_prefetch(from + 32 * 8 * count);
        return registers::load_masked(from, used.part[0]);
      };
      Levels plain, folded;
      Lane poison = 0.0;
      for (Index chain = 0, row = 0; chain < chains; ++chain) {
        for (Index b = 1; b <= 2 * batches_per_half; ++b) {
          Lane sum = 0.0, sizes = 0.0, squares = 0.0;
          for (const Index end = row + length; row < end; ++row) {
            const Lane gap = load(row) - centre, x = gap / (abs(gap) + scale);
            sum += x, sizes += abs(x), squares += x * x;
          }
          plain.add_batch(sum, squares, double(length));
          folded.add_batch(sizes, squares, double(length));
          if (b % batches_per_half == 0) plain.end_half(), folded.end_half();
          // The few draws that fill no batch lie between the halves.
          for (Index i = 0; b == batches_per_half && i < draws % (2 * batches_per_half); ++i)
            poison += 0.0 * load(row++);
        }
      }
      poison += 0.0 * plain.single.squares;
      group.store(select(poison == 0.0, max(plain.concern(), folded.concern()), infinity), concern);
    }
  });
}

}  // namespace conjugant
