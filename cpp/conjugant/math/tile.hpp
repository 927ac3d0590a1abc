// A tile of a result that stays in registers while a product runs along its inner index.
#pragma once

#include <algorithm>

#include "conjugant/runtime/lanes.hpp"

namespace conjugant {

// Cuts [first, end) into tiles of Max and a shorter last one, and calls f(start, Fixed<size>()).
template <int Max, class F>
CONJUGANT_INLINE void for_tiles(Index first, Index end, F f) {
  for (; first < end; first += Max)
    with_fixed<Max>(std::min<Index>(Max, end - first),
                    [&](auto size) CONJUGANT_LAMBDA { f(first, size); });
}

template <class T, int Rows, int Cols>
struct Tile {
  T at[Rows][Cols];

  template <class F>
  CONJUGANT_INLINE void each(F f) {
    CONJUGANT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      CONJUGANT_UNROLL
      for (int c = 0; c < Cols; ++c) f(at[r][c], r, c);
    }
  }

  // at ± = Σₖ left(r, k) right(k, c), for first <= k < end.
  template <int Sign, class Left, class Right>
  CONJUGANT_INLINE void accumulate(Index first, Index end, Left left, Right right) {
    CONJUGANT_UNROLL_BY(1)
    for (Index k = first; k < end; ++k) {
      T row[Cols];
      CONJUGANT_UNROLL
      for (int c = 0; c < Cols; ++c) row[c] = right(k, c);
      CONJUGANT_UNROLL
      for (int r = 0; r < Rows; ++r) {
        const T factor = left(r, k);
        CONJUGANT_UNROLL
        for (int c = 0; c < Cols; ++c) {
          if constexpr (Sign > 0) at[r][c] += factor * row[c];
          else at[r][c] -= factor * row[c];
        }
      }
    }
  }
};

}  // namespace conjugant
