#include "conjugant/random/stream.hpp"

#include <algorithm>
#include <cstring>

#include "conjugant/math/elementary.hpp"
#include "conjugant/runtime/transpose.hpp"

namespace conjugant {
namespace {

// A position owns 256 counters: rejection samplers use one for each attempt. An attempt fails with
// probability below 0.05, so the last one is never reached, and serves for the boost.
constexpr int attempt_bits = 8;
constexpr std::uint64_t boost_attempt = 255;

template <class T>
struct Pair {
  T first, second;
};

// The top 52 bits as (k + ½) / 2⁵².
template <class T>
CONJUGANT_INLINE T open_uniform(const BitsOf<T>& bits) {
  return reinterpret<T>((bits >> 12) | 0x3ff0000000000000) - (1 - 0x1p-53);
}

// Box and Muller's transform. It never rejects, so all lanes stay in step. The angle is uniform on
// ±π/4; one bit swaps sine and cosine and one negates both, which covers the circle.
template <class T>
CONJUGANT_INLINE Pair<T> normal_pair(const BitsOf<T>& radius_bits, const BitsOf<T>& angle_bits) {
  static constexpr auto sine_terms = inverse_factorials<8>(1, 2, -1.0);
  static constexpr auto cosine_terms = inverse_factorials<8>(2, 2, -1.0);
  const T length = sqrt<T>(-2.0 * log_of_normal(open_uniform<T>(radius_bits)));
  const T radius = reinterpret<T>(bits_of(length) | (angle_bits >> 63 << 63));
  const T angle = (open_uniform<T>(angle_bits << 2) - 0.5) * (std::numbers::pi / 2),
          angle2 = angle * angle;
  const T sine = angle * polynomial(angle2, sine_terms),
          cosine = 1.0 - angle2 * polynomial(angle2, cosine_terms);
  const auto swap = open_uniform<T>(angle_bits << 1) < 0.5;
  return {radius * select(swap, sine, cosine), radius * select(swap, cosine, sine)};
}

// One attempt of Marsaglia and Tsang's (2000) method for Gamma(d + ⅓). It proposes d (1 + w)³ for a
// normal w, and accepts if log u < -3d (w⁴/4 - w⁵/5 + ...) = 9d w²/2 + d (1 - v + log v).
template <class T>
struct GammaAttempt {
  T d, w, u;

  CONJUGANT_INLINE static GammaAttempt make(Key key, const BitsOf<T>& items,
                                            const BitsOf<T>& counters, const T& d) {
    // The block's 128 bits: 52 for the radius, 40 for the angle and 36 for the test.
    const auto [low, high] = philox<BitsOf<T>>(key, items, counters);
    const T z = normal_pair<T>(low, (high >> 24 << 24) | (1 << 23)).first;
    return {d, z * inverse_sqrt<T>(9.0 * d),
            open_uniform<T>((high << 40) | (low << 52 >> 24) | (1 << 27))};
  }

  CONJUGANT_INLINE T cube() const { return (1.0 + w) * (1.0 + w) * (1.0 + w); }

  // The draw, or NaN if it takes logarithms to decide. The series is at most w⁴/4 over min(1, 1 +
  // w).
  CONJUGANT_INLINE T if_surely_accepted() const {
    return select(0.75 * d * square<T>(w * w) < (1.0 - u) * min<T>(1.0 + w, 1.0), d * cube(),
                  not_a_number);
  }

  T if_accepted() const {
    const T direct = d * (4.5 * w * w + (1.0 - cube() + log_of_normal(cube())));
    const T series = d * square<T>(w * w) * (-0.75 + w * (0.6 - 0.5 * w));  // no digits cancel
    return select(w > -1.0 && log_of_normal(u) < select(d < 1e5, direct, series), d * cube(),
                  not_a_number);
  }
};

// Fills in the lanes of `draw` that the first attempt has left open.
template <class T>
__attribute__((noinline)) T finish_gamma(Key key, BitsOf<T> items, BitsOf<T> counters,
                                         GammaAttempt<T> attempt, T draw) {
  for (std::uint64_t number = 1; any(draw != draw); ++number) {
    draw = select(draw == draw, draw, attempt.if_accepted());
    if (all(draw == draw) || number == boost_attempt) break;
    attempt = GammaAttempt<T>::make(key, items, counters + number, attempt.d);
    draw = select(draw == draw, draw, attempt.if_surely_accepted());
  }
  return draw;
}

template <class T>
CONJUGANT_INLINE GammaDraw<T> draw_gamma(Key key, const BitsOf<T>& items, const BitsOf<T>& counters,
                                         const T& shape) {
  // Gamma(a) = Gamma(a + 1) · U^(1/a) reaches the shapes below 1.
  const auto boosted = shape < 1.0;
  const T d = select(boosted, shape + 1.0, shape) - 1.0 / 3;
  const auto attempt = GammaAttempt<T>::make(key, items, counters, d);
  GammaDraw<T> draw{attempt.if_surely_accepted(), 0.0};
  if constexpr (std::is_same_v<T, Wide>) {  // few lanes are open, so only their registers go on
    CONJUGANT_UNROLL
    for (int k = 0; k < lane_count<Wide> / register_width; ++k) {
      if (const Lane part = draw.base.part[k]; any(part != part))
        draw.base.part[k] =
            finish_gamma<Lane>(key, items.part[k], counters.part[k],
                               {d.part[k], attempt.w.part[k], attempt.u.part[k]}, part)
                .part[0];
    }
  } else if (any(draw.base != draw.base)) {
    draw.base = finish_gamma(key, items, counters, attempt, draw.base);
  }
  if (any(boosted)) {
    const auto block = philox<BitsOf<T>>(key, items, counters + boost_attempt);
    draw.log_boost = select(boosted, log_of_normal(open_uniform<T>(block.low)) / shape, 0.0);
  }
  return draw;
}

}  // namespace

template <class T>
T GammaDraw<T>::value() const {
  return any(log_boost != 0.0) ? base * exp(log_boost) : base;
}

template <class T>
T GammaDraw<T>::root() const {
  return any(log_boost != 0.0) ? sqrt(base) * exp<T>(0.5 * log_boost) : sqrt(base);
}

template <class T>
T GammaDraw<T>::log_value() const {
  return log(base) + log_boost;
}

// A block gives two values. They go to one item, or, for the last of an odd count, to two
// neighbours.
template <class T>
template <class Transform>
void Stream<T>::fill_pairs(T* out, Index count, Transform transform) {
  constexpr int items = lane_count<T>;
  const Index pairs = count / 2;
  using Half = std::conditional_t<std::is_same_v<T, Wide>, Pack<double, 2>, Lane>;
  RandomBlock<BitsOf<Half>> shared_block{0, 0};
  if (count % 2)
    shared_block = philox<BitsOf<Half>>(key_, consecutive<Half>(first_item_ / 2) << 1,
                                        (position_ + pairs) << attempt_bits);
  // The lanes of Work run over the items, and over several positions if there is room.
  const auto fill_in = [&]<class Work>(std::type_identity<Work> type) {
    constexpr int positions = lane_count<Work> / items;
    const auto index = consecutive<Work>(0), item = (index & (items - 1)) + first_item_;
    const auto offset = (index >> std::countr_zero(unsigned(items))) + position_;
    RandomBlock<BitsOf<Work>> blocks[8];  // two short loops overlap their steps better than one
    for (Index done = 0; done < pairs;) {
      const Index block_count = std::min<Index>(8, (pairs - done + positions - 1) / positions);
      for (Index b = 0; b < block_count; ++b)
        blocks[b] =
            philox<BitsOf<Work>>(key_, item, (offset + (done + b * positions)) << attempt_bits);
      for (Index b = 0; b < block_count; ++b) {
        Pair<Work> pair = transform(type, blocks[b]);
        if constexpr (positions == 1) {
          out[2 * done] = pair.first, out[2 * done + 1] = pair.second;
          ++done;
        } else {
          for (Index i = 0; i < positions && done < pairs; ++i, ++done) {
            std::memcpy(lanes(out[2 * done]), lanes(pair.first) + i * items, sizeof(T));
            std::memcpy(lanes(out[2 * done + 1]), lanes(pair.second) + i * items, sizeof(T));
          }
        }
      }
    }
  };
  if constexpr (std::is_same_v<T, Wide>) fill_in(std::type_identity<Wide>());
  else if (pairs * items > register_width) fill_in(std::type_identity<Wide>());
  else fill_in(std::type_identity<Lane>());
  position_ += (count + 1) / 2;
  if (count % 2 == 0) return;
  const Pair<Half> pair = transform(std::type_identity<Half>(), shared_block);
  if constexpr (items == 1) out[count - 1] = lane(first_item_ % 2 ? pair.second : pair.first, 0);
  else out[count - 1] = registers::interleave<T>(pair.first, pair.second);
}

template <class T>
void Stream<T>::fill_uniform(T* out, Index count) {
  fill_pairs(out, count,
             []<class Work>(std::type_identity<Work>, const auto& block) CONJUGANT_LAMBDA {
               return Pair<Work>{open_uniform<Work>(block.low), open_uniform<Work>(block.high)};
             });
}

template <class T>
void Stream<T>::fill_normal(T* out, Index count) {
  fill_pairs(out, count,
             []<class Work>(std::type_identity<Work>, const auto& block)
                 CONJUGANT_LAMBDA { return normal_pair<Work>(block.low, block.high); });
}

template <class T>
GammaDraw<T> Stream<T>::gamma(const T& shape) {
  return draw_gamma<T>(key_, consecutive<T>(first_item_), position_++ << attempt_bits, shape);
}

template <class T>
void Stream<T>::replace_by_chi(T* df, Index count, Index stride) {
  // As in fill_pairs, the lanes run over several positions if there is room.
  constexpr int items = lane_count<T>, positions = lane_count<Wide> / items;
  Index done = 0;
  if constexpr (positions > 1) {
    const auto index = consecutive<Wide>(0), item = (index & (items - 1)) + first_item_;
    while (count - done > 1) {
      const Index taken = std::min<Index>(positions, count - done);
      Wide shapes = 100.0;  // the spare lanes then seldom need a second attempt
      for (Index i = 0; i < taken; ++i)
        std::memcpy(lanes(shapes) + i * items, lanes(df[(done + i) * stride]), sizeof(T));
      const auto position = (index >> std::countr_zero(unsigned(items))) + position_;
      Wide chis = std::numbers::sqrt2 *
                  draw_gamma<Wide>(key_, item, position << attempt_bits, 0.5 * shapes).root();
      for (Index i = 0; i < taken; ++i)
        std::memcpy(lanes(df[(done + i) * stride]), lanes(chis) + i * items, sizeof(T));
      done += taken, position_ += taken;
    }
  }
  for (; done < count; ++done) df[done * stride] = chi(df[done * stride]);
}

#define INSTANTIATE(T)          \
  template struct GammaDraw<T>; \
  template class Stream<T>;
CONJUGANT_FOR_EACH_NUMBER(INSTANTIATE)

}  // namespace conjugant
