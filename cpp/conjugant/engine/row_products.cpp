#include "conjugant/engine/row_products.hpp"

#include "conjugant/math/tile.hpp"

namespace conjugant {
namespace {

constexpr int W = register_width;

// A block, the rows that it comes from and those that follow all fit the fastest cache.
Index block_length(Index registers) { return std::clamp<Index>(1280 / (registers * W), 40, 128); }

// The lanes that hold columns of the stack, in a register that starts at its column `first`.
MaskOf<Lane> lanes_of(const Stack& stack, Index first) {
  Lane columns;
  for (int i = 0; i < W; ++i) lanes(columns)[i] = double(first + i);
  return columns >= 0.0 && columns < double(stack.cols);
}

}  // namespace

bool RowProducts::suits(const Rows& rows) {
  const auto is_dense = [](const Stack& s) {
    return !s.converter && (s.cols <= 1 || s.col_stride == 8);
  };
  return W > 2 && rows.are_plain() && is_dense(rows.x) && is_dense(rows.y) && rows.width() >= 7 &&
         rows.width() <= 128 && rows.length() >= 32;
}

RowProducts::RowProducts(Arena& arena, const Rows& rows, const Shape& batch)
    : rows_(rows),
      x_(rows.x, batch),
      y_(rows.y, batch),
      width_(rows.width()),
      registers_((width_ + W - 1) / W),
      block_(arena.matrix<Lane>(std::min(rows.length(), block_length(registers_)), registers_)),
      shift_(arena.matrix<Lane>(registers_)),
      total_(arena.matrix<Lane>(width_, registers_)),
      masks_(arena.matrix<MaskOf<Lane>>(registers_, 2)) {
  for (Index v = 0; v < registers_; ++v)
    masks_(v, 0) = lanes_of(rows.x, v * W - 1),
              masks_(v, 1) = lanes_of(rows.y, v * W - 1 - rows.x.cols);
}

void RowProducts::find(Index item) {
  const Index n = rows_.length(), x_stride = rows_.x.row_stride, y_stride = rows_.y.row_stride;
  const char *x = x_.address(item), *y = y_.address(item);
  for (Index first = 0, blocks = 1; first < n; first += block_.rows, ++blocks) {
    if (blocks % 64 == 0) check_interrupt();
    const Index length = std::min(block_.rows, n - first);
    load(x, y, length, first == 0);
    x += length * x_stride, y += length * y_stride;
    add_products(x, y, length, first == 0);
  }
}

// The block ← the rows less the shift, which the first block chooses.
void RowProducts::load(const char* x, const char* y, Index length, bool is_first) const {
  const Index x_stride = rows_.x.row_stride, y_stride = rows_.y.row_stride, step = registers_;
  x -= 8, y -= 8 * (1 + rows_.x.cols);
  for (Index v = 0; v < step; ++v, x += 8 * W, y += 8 * W) {
    const MaskOf<Lane> of_x = masks_(v, 0), of_y = masks_(v, 1);
    const auto write = [&](auto row) CONJUGANT_LAMBDA {
      if (is_first) {  // the mean of a few rows, which is exact for a constant column
        Lane sum = 0.0;
        for (Index i = 1; i < rows_for_shift; ++i) sum += row(i) - row(0);
        const Lane mean = rows_.constant != 0 ? row(0) + sum * (1.0 / rows_for_shift) : 0.0;
        shift_[v] = select(of_x || of_y, mean, -rows_.constant);  // the other lanes are loaded as 0
      }
      const Lane shift = shift_[v];
      Lane* __restrict const to = &block_(0, v);
      CONJUGANT_UNROLL_BY(4)
      for (Index i = 0; i < length; ++i) to[i * step] = row(i) - shift;
    };
    const auto left = [=](Index i) CONJUGANT_LAMBDA {
      return Lane(registers::load_masked(x + i * x_stride, of_x.part[0]));
    };
    const auto right = [=](Index i) CONJUGANT_LAMBDA {
      return Lane(registers::load_masked(y + i * y_stride, of_y.part[0]));
    };
    const auto both = [=](Index i) CONJUGANT_LAMBDA { return left(i) + right(i); };
    if (const double pairing = rows_.pairing; pairing != 0)
      write([=](Index i) CONJUGANT_LAMBDA { return paired(both(i), both(i + 1), pairing); });
    else if (!any(of_y)) write(left);
    else if (!any(of_x)) write(right);
    else write(both);
  }
}

// It also fetches the rows that follow, a little in each step, so that no time is spent waiting.
void RowProducts::add_products(const char* next_x, const char* next_y, Index length,
                               bool is_first) const {
  const Index step = registers_, tiles = std::max<Index>((step * (step + 3) - 1) / 6, 1),
              x_share = (rows_.x.row_stride + tiles - 1) / tiles,
              y_share = (rows_.y.row_stride + tiles - 1) / tiles;
  const Lane* const z = block_.data;
  const Matrix<Lane> total = total_;
  // The products of columns i, i + 1, ... with registers v, v + 1, ...
  const auto add_tile = [&](Index i, auto rows, Index v, auto cols) CONJUGANT_LAMBDA {
    Tile<Lane, decltype(rows)::value, cols> tile;
    tile.each([](Lane& value, int, int) CONJUGANT_LAMBDA { value = 0.0; });
    const auto left = [&](Index r, Index k) CONJUGANT_LAMBDA {
      if (r == 0) __builtin_prefetch(next_x += x_share), __builtin_prefetch(next_y += y_share);
      return reinterpret_cast<const double*>(z + k * step)[i + r];
    };
    tile.template accumulate<+1>(
        0, length, left, [&](Index k, Index c) CONJUGANT_LAMBDA { return z[k * step + v + c]; });
    tile.each([&](Lane& value, int r, int c) CONJUGANT_LAMBDA {
      if (rows > W && c > r / W) return;  // above the diagonal, so the compiler leaves it out
      total(i + r, v + c) = is_first ? value : total(i + r, v + c) + value;
    });
  };
  // No tile is one register wide if that can be helped, since its sums would wait on themselves.
  const Index corner = step > 1 ? std::min<Index>(width_, 2 * W) : 0;
  with_fixed<W>(corner - W,
                [&](auto more) CONJUGANT_LAMBDA { add_tile(0, Fixed<W + more>(), 0, Fixed<2>()); });
  for_tiles<W>(corner, width_, [&](Index i, auto rows) CONJUGANT_LAMBDA {
    for (Index v = 0, end = i / W + 1, count; v < end; v += count) {
      count = end - v == 4 ? 2 : std::min<Index>(3, end - v);
      with_fixed<3>(count, [&](auto cols) CONJUGANT_LAMBDA { add_tile(i, rows, v, cols); });
    }
  });
}

}  // namespace conjugant
