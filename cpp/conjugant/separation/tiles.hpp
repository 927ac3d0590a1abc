// A recording as tiles of transform coefficients, with one tile in each lane. A pack is the tiles
// of one Wide. Coefficients lie in the order (pack, slot, channel), and unused slots hold 0.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "conjugant/math/eigen.hpp"
#include "conjugant/math/elementary.hpp"
#include "conjugant/random/stream.hpp"
#include "conjugant/runtime/threads.hpp"
#include "conjugant/separation/basis.hpp"

namespace conjugant {

using Packs = std::vector<Wide>;

// Σ a b over all entries and lanes, and that for each pair of an a and a b.
double total_product(const Packs& a, const Packs& b);
MatrixXd cross_products(const std::vector<Packs>& a, const std::vector<Packs>& b);

// Which coefficients share a tile.
struct Tiling {
  Index frame;  // of the Basis
  Index size;
  std::vector<std::int64_t> slots;  // `size` for each tile: its coefficients' positions, then -1
};

class Tiles {
 public:
  // The tiling must outlive this.
  Tiles(Index length, const Tiling& tiling, const Basis& basis);

  // From series with a column for each channel, and back.
  Packs analyse(MatrixXd series, const Basis& basis) const;
  MatrixXd synthesise(const Packs& coefficients, const Basis& basis) const;

  // Calls f(pack), and hears Ctrl-C.
  template <class F>
  CONJUGANT_INLINE void for_each_pack(F f) const {
    for (Index pack = 0; pack < packs; ++pack) {
      if (pack % 128 == 0) check_interrupt();
      f(pack);
    }
  }
  // x in the tiles that exist, or in which this slot is used, and 0 elsewhere.
  CONJUGANT_INLINE Wide masked(Index pack, const Wide& x, Index slot = 0) const {
    return select(used[pack] > double(slot), x, 0.0);
  }

  const Index length, frame, size, count, packs;
  Packs used;                    // the number of slots in use
  std::vector<double> how_many;  // tiles with each such number
  Packs ones;                    // the coefficients of a constant

 private:
  template <class F>
  void for_each_slot(F f) const;

  const std::span<const std::int64_t> slots_;
};

// Σ log x over the tiles. It multiplies, and moves powers of two out of the product as it goes.
class LogSum {
 public:
  CONJUGANT_INLINE void add(const Wide& x) {
    const Wide product = fraction_ * x;
    if (!all(is_normal(product))) [[unlikely]]
      return void(rest_ += log(x));
    const Reduced<Wide> reduced(product);
    twos_ += reduced.k, fraction_ = 1.0 + reduced.f;
  }
  // The same, weighted by the share of its slots that each tile uses.
  CONJUGANT_INLINE void add(const Wide& x, const Wide& used, double size) {
    if (all(used == size)) add(x);
    else rest_ += used / size * log(x);
  }
  double total() const { return sum_lanes<Wide>(rest_ + twos_ * log_two + log(fraction_)); }

 private:
  Wide fraction_ = 1.0, twos_ = 0.0, rest_ = 0.0;
};

// The random streams of one chain: one for each tile, and one for everything else.
class ChainStreams {
 public:
  ChainStreams(Key key, Index chain)
      : key_(key),
        first_(std::uint64_t(chain) << 40),
        scalars(key, first_ + (std::uint64_t{1} << 39)) {}

  // Starts a pass over the tiles, each of which may make this many calls or draws.
  void begin_pass(Index draws) { position_ = std::exchange(next_, next_ + draws); }
  Stream<Wide> of_pack(Index pack) const {
    return {key_, first_ + pack * lane_count<Wide>, position_};
  }
  bool accepts(double log_ratio) { return std::log(scalars.uniform()) < log_ratio; }

 private:
  const Key key_;
  const std::uint64_t first_;
  std::uint64_t position_ = 0, next_ = 0;

 public:
  Stream<double> scalars;
};

}  // namespace conjugant
