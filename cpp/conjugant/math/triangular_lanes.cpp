// Each operation keeps a tile of the result in registers while it runs along the inner index.
// Tiles at the edges have their own compile-time size, so a tiny matrix is one unrolled tile.
#include "conjugant/math/tile.hpp"
#include "conjugant/math/triangular.hpp"

namespace conjugant {
namespace {

// The largest tile that leaves registers for its operands.
template <class T>
constexpr bool is_wide = std::is_same_v<T, Wide>;
template <class T>
constexpr int tile_rows = register_count == 32 ? 4
                          : is_wide<T>         ? 2
                                               : 3;
template <class T>
constexpr int tile_cols = is_wide<T> ? 1 : tile_rows<T>;
template <class T>
constexpr int square_tile = is_wide<T> ? tile_rows<T> / 2 : tile_rows<T>;

#define ENTRY(expression)                                 \
  [&]([[maybe_unused]] Index r, [[maybe_unused]] Index c) \
      CONJUGANT_LAMBDA -> decltype(auto) { return expression; }

}  // namespace

template <class Entry, class T>
void solve_lower(const Triangle<Entry>& triangle, const Matrix<T>& matrix, Fill fill) {
  const Triangle<Entry> l = triangle;  // local copies cannot alias the entries
  const Matrix<T> x = matrix;
  for_tiles<tile_cols<T>>(0, x.cols, [&](Index j, auto cols) CONJUGANT_LAMBDA {
    const Index top = fill == Fill::lower ? j : 0;
    for_tiles<tile_rows<T>>(top, x.rows, [&](Index i, auto rows) CONJUGANT_LAMBDA {
      Tile<T, rows, decltype(cols)::value> tile;
      tile.each([&](T& value, int r, int c) CONJUGANT_LAMBDA { value = x(i + r, j + c); });
      tile.template accumulate<-1>(top, i, ENTRY(l(i + r, c)), ENTRY(x(r, j + c)));
      tile.each([&](T& value, int r, int c) CONJUGANT_LAMBDA {
        CONJUGANT_UNROLL
        for (int k = 0; k < r; ++k) value -= l(i + r, i + k) * tile.at[k][c];
        value *= l.inverse_diagonal[i + r];
      });
      tile.each([&](T& value, int r, int c) CONJUGANT_LAMBDA { x(i + r, j + c) = value; });
    });
  });
}

template <class Entry, class T>
void multiply_lower(const Triangle<Entry>& triangle, const Matrix<T>& matrix, Fill fill) {
  const Triangle<Entry> l = triangle;
  const Matrix<T> x = matrix;
  for_tiles<tile_cols<T>>(0, x.cols, [&](Index j, auto cols) CONJUGANT_LAMBDA {
    const Index top = fill == Fill::lower ? j : 0;
    // From the bottom up, so that each tile reads rows that are not yet overwritten.
    for_tiles<tile_rows<T>>(0, x.rows - top, [&](Index done, auto rows) CONJUGANT_LAMBDA {
      const Index i = x.rows - done - rows;
      Tile<T, rows, decltype(cols)::value> tile;
      tile.each([&](T& value, int r, int c) CONJUGANT_LAMBDA {
        value = l(i + r, i + r) * x(i + r, j + c);
        CONJUGANT_UNROLL
        for (int k = 0; k < r; ++k) value += l(i + r, i + k) * x(i + k, j + c);
      });
      tile.template accumulate<+1>(top, i, ENTRY(l(i + r, c)), ENTRY(x(r, j + c)));
      tile.each([&](T& value, int r, int c) CONJUGANT_LAMBDA { x(i + r, j + c) = value; });
    });
  });
}

template <class T>
void gram(const Matrix<T>& matrix, const Matrix<T>& result, Fill fill, Lookahead* ahead) {
  constexpr int side = square_tile<T>;
  const Matrix<T> x = matrix, out = result;
  const Index bands = (x.rows + side - 1) / side,
              lines_each = ahead ? 1 + 2 * ahead->lines() / (bands * (bands + 1)) : 0;
  for_tiles<side>(0, x.rows, [&](Index i, auto rows) CONJUGANT_LAMBDA {
    const auto product = [&](Index j, auto cols) CONJUGANT_LAMBDA {
      if (ahead) ahead->fetch(lines_each);
      Tile<T, decltype(rows)::value, cols> tile;
      tile.each([](T& value, int, int) CONJUGANT_LAMBDA { value = 0.0; });
      tile.template accumulate<+1>(0, fill == Fill::lower ? j + cols : x.cols, ENTRY(x(i + r, c)),
                                   ENTRY(x(j + c, r)));
      return tile;
    };
    for (Index j = 0; j < i; j += side)
      product(j, Fixed<side>()).each([&](T& value, int r, int c) CONJUGANT_LAMBDA {
        out(i + r, j + c) = value;
      });
    product(i, rows).each([&](T& value, int r, int c) CONJUGANT_LAMBDA {
      if (c <= r) out(i + r, i + c) = value;
    });
  });
}

template <class T>
void cholesky(const Matrix<T>& matrix, T* inverse_diagonal, T* pivots, double shift) {
  constexpr int side = square_tile<T>;
  const Matrix<T> a{matrix.data, matrix.rows, matrix.cols, matrix.row_stride, 1};
  for_tiles<side>(0, a.rows, [&](Index i, auto rows) CONJUGANT_LAMBDA {
    // The tile at (i, j), less the products of the finished columns to its left.
    const auto reduced = [&](Index j, auto cols) CONJUGANT_LAMBDA {
      Tile<T, decltype(rows)::value, cols> tile;
      tile.each([&](T& value, int r, int c) CONJUGANT_LAMBDA { value = a(i + r, j + c); });
      tile.template accumulate<-1>(0, j, ENTRY(a(i + r, c)), ENTRY(a(j + c, r)));
      return tile;
    };
    for (Index j = 0; j < i; j += side) {
      auto tile = reduced(j, Fixed<side>());
      tile.each([&](T& value, int r, int c) CONJUGANT_LAMBDA {
        CONJUGANT_UNROLL
        for (int k = 0; k < c; ++k) value -= tile.at[r][k] * a(j + c, j + k);
        value *= inverse_diagonal[j + c];
      });
      tile.each([&](T& value, int r, int c) CONJUGANT_LAMBDA { a(i + r, j + c) = value; });
    }
    auto tile = reduced(i, rows);
    tile.each([&](T& value, int r, int c) CONJUGANT_LAMBDA {
      if (c > r) return;
      CONJUGANT_UNROLL
      for (int k = 0; k < c; ++k) value -= tile.at[r][k] * tile.at[c][k];
      if (c == r) {
        pivots[i + r] = value;
        value += shift;
        inverse_diagonal[i + r] = inverse_sqrt(value);
      }
      a(i + r, i + c) = value *= inverse_diagonal[i + c];
    });
  });
}

#define INSTANTIATE(T)                                                           \
  template void solve_lower(const Triangle<double>&, const Matrix<T>&, Fill);    \
  template void solve_lower(const Triangle<T>&, const Matrix<T>&, Fill);         \
  template void multiply_lower(const Triangle<double>&, const Matrix<T>&, Fill); \
  template void multiply_lower(const Triangle<T>&, const Matrix<T>&, Fill);      \
  template void gram(const Matrix<T>&, const Matrix<T>&, Fill, Lookahead*);      \
  template void cholesky(const Matrix<T>&, T*, T*, double);
INSTANTIATE(Wide)
INSTANTIATE(Lane)

}  // namespace conjugant
