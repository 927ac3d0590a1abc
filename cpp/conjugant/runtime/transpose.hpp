// Moves items between memory, where each is contiguous, and registers, where each has a lane.
#pragma once

#include <cstring>
#include <utility>

#include "conjugant/runtime/lanes.hpp"

namespace conjugant::registers {

inline constexpr int W = register_width;

CONJUGANT_INLINE RealRegister load(const double* from) {
  RealRegister x;
  std::memcpy(&x, from, sizeof x);
  return x;
}
CONJUGANT_INLINE void store(RealRegister x, double* to) { std::memcpy(to, &x, sizeof x); }

// Lane i of the result is lane Pick::at(i) of the concatenation (a, b).
template <class Pick, int... I>
CONJUGANT_INLINE RealRegister shuffle(RealRegister a, RealRegister b,
                                      std::integer_sequence<int, I...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, Pick::at(I)...);
#else
  return __builtin_shuffle(a, b, MaskRegister{Pick::at(I)...});
#endif
}
template <class Pick>
CONJUGANT_INLINE RealRegister shuffle(RealRegister a, RealRegister b) {
  return shuffle<Pick>(a, b, std::make_integer_sequence<int, W>());
}

// Alternates runs of Run lanes from a and b: the even runs of each, or the odd ones.
template <int Run, bool Odd>
struct Alternate {
  static constexpr int at(int i) { return (i & Run ? W + i - Run : i) + (Odd ? Run : 0); }
};

template <int Start>
struct Zip {
  static constexpr int at(int i) { return i % 2 * W + Start + i / 2; }
};

// a₀, b₀, a₁, b₁, ..., until T is full.
template <class T, class Half>
CONJUGANT_INLINE T interleave(const Half& a, const Half& b) {
  return T::from_parts([&](int k) CONJUGANT_LAMBDA {
    return k % 2 ? shuffle<Zip<W / 2>>(a.part[k / 2], b.part[k / 2])
                 : shuffle<Zip<0>>(a.part[k / 2], b.part[k / 2]);
  });
}

// Transposes W registers by swapping off-diagonal blocks of size 1, 2, 4.
template <int Run = 1>
CONJUGANT_INLINE void transpose(RealRegister (&block)[W]) {
  if constexpr (Run < W) {
    CONJUGANT_UNROLL
    for (int i = 0; i < W; ++i) {
      if (i & Run) continue;
      const RealRegister a = block[i], b = block[i + Run];
      block[i] = shuffle<Alternate<Run, false>>(a, b);
      block[i + Run] = shuffle<Alternate<Run, true>>(a, b);
    }
    transpose<2 * Run>(block);
  }
}

// One step in building register Out of the transpose of a Rows × Cols array held in registers:
// takes from source register In the lanes that lie there, and keeps the others.
template <int Rows, int Cols, int Out, int In>
struct Collect {
  static constexpr int at(int i) {
    const int to = Out * W + i, from = to % Rows * Cols + to / Rows;
    return from / W == In ? W + from % W : In == 1 && from / W == 0 ? from : i;
  }
};

template <int Rows, int Cols, int Out, int In = 1, int Size>
CONJUGANT_INLINE RealRegister collect(const RealRegister (&source)[Size], RealRegister partial) {
  if constexpr (In == Size) return partial;
  else
    return collect<Rows, Cols, Out, In + 1>(
        source, shuffle<Collect<Rows, Cols, Out, In>>(partial, source[In]));
}

// Transposes a Rows × Cols array of which one side is W and the other is shorter.
template <int Rows, int Cols, int Size>
CONJUGANT_INLINE void transpose_narrow(const RealRegister (&from)[Size], RealRegister (&to)[Size]) {
  [&]<int... Out>(std::integer_sequence<int, Out...>) CONJUGANT_LAMBDA {
    ((to[Out] = collect<Rows, Cols, Out>(from, from[0])), ...);
  }(std::make_integer_sequence<int, Size>());
}

// Reads lane_count<T> adjacent items of Size < W values each.
template <int Size, class T>
CONJUGANT_INLINE void read_narrow(const double* items, T* to) {
  CONJUGANT_UNROLL
  for (int k = 0; k < lane_count<T> / W; ++k) {
    RealRegister packed[Size], spread[Size];
    CONJUGANT_UNROLL
    for (int e = 0; e < Size; ++e) packed[e] = load(items + (k * Size + e) * W);
    transpose_narrow<W, Size>(packed, spread);
    CONJUGANT_UNROLL
    for (int e = 0; e < Size; ++e) to[e].part[k] = spread[e];
  }
}

template <int Size, class T>
CONJUGANT_INLINE void write_narrow(const T* from, double* items) {
  CONJUGANT_UNROLL
  for (int k = 0; k < lane_count<T> / W; ++k) {
    RealRegister packed[Size], spread[Size];
    CONJUGANT_UNROLL
    for (int e = 0; e < Size; ++e) spread[e] = from[e].part[k];
    transpose_narrow<Size, W>(spread, packed);
    CONJUGANT_UNROLL
    for (int e = 0; e < Size; ++e) store(packed[e], items + (k * Size + e) * W);
  }
}

// Reads W items of size >= W values, found at item(0), item(1), ..., into register k of
// to[0], to[step], ...
template <class T, class Item, class Size>
CONJUGANT_INLINE void read_blocks(Item item, Size size, T* to, int k, Index step = 1) {
  const auto read_last = [&](Index end, auto keep) CONJUGANT_LAMBDA {
    RealRegister block[W];
    CONJUGANT_UNROLL
    for (int i = 0; i < W; ++i) block[i] = load(item(i) + end - W);
    transpose(block);
    CONJUGANT_UNROLL
    for (int e = W - keep; e < W; ++e) to[(end - W + e) * step].part[k] = block[e];
  };
  if constexpr (std::is_integral_v<Size>) {
    for (Index end = W; end <= size; end += W) read_last(end, Fixed<W>());
  } else {
    CONJUGANT_UNROLL
    for (int end = W; end <= Size::value; end += W) read_last(end, Fixed<W>());
  }
  with_fixed<W - 1>(size % W, [&](auto rest) CONJUGANT_LAMBDA { read_last(size, rest); });
}

// Reads W adjacent items of a size that is known to the compiler.
template <int Size>
CONJUGANT_INLINE void read_items(const double* items, Lane* to) {
  if constexpr (Size < W) read_narrow<Size>(items, to);
  else read_blocks([&](int i) CONJUGANT_LAMBDA { return items + i * Size; }, Fixed<Size>(), to, 0);
}

// Writes register k of `from` to W items of size >= W values, which lie `stride` apart.
template <class T>
CONJUGANT_INLINE void write_blocks(const T* from, int k, Index size, Index stride, double* items) {
  for (Index next = 0; next < size; next += W) {
    const Index start = next + W <= size ? next : size - W;  // the last block overlaps
    RealRegister block[W];
    CONJUGANT_UNROLL
    for (int e = 0; e < W; ++e) block[e] = from[start + e].part[k];
    transpose(block);
    CONJUGANT_UNROLL
    for (int i = 0; i < W; ++i) store(block[i], items + i * stride + start);
  }
}

}  // namespace conjugant::registers
