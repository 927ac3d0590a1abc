// A batch of matrices in the caller's memory, and NumPy's rule for broadcasting batches.
#pragma once

#include <cstring>
#include <initializer_list>
#include <string>
#include <vector>

#include "conjugant/runtime/matrix.hpp"

namespace conjugant {

using Shape = std::vector<Index>;

Index item_count(const Shape& shape);
std::string to_string(const Shape& shape);  // as Python prints a tuple
// " at batch index (1, 2)" for the item with that flat number, or nothing without batch axes.
std::string at_batch_index(const Shape& batch, Index item);

struct NamedShape {
  const char* name;
  const Shape& shape;
};
// The common shape, or an error that names the shapes.
Shape broadcast(std::initializer_list<NamedShape> shapes);

// Reads `count` values that lie `step` bytes apart into doubles that lie `to_step` apart.
using Converter = void (*)(const char* from, Index step, Index count, double* to, Index to_step);

template <class Source>
void convert(const char* from, Index step, Index count, double* to, Index to_step) {
  for (Index i = 0; i < count; ++i) {
    Source value;
    std::memcpy(&value, from + i * step, sizeof value);
    to[i * to_step] = double(value);
  }
}

// A read-only view with any strides (in bytes) and element type. A vector is one column, and a
// scalar is 1 × 1.
struct Stack {
  const char* data = nullptr;
  Shape batch, batch_strides;
  Index rows = 1, cols = 1, row_stride = 8, col_stride = 8;
  Converter converter = nullptr;  // null for aligned doubles

  // A view of C-contiguous doubles.
  static Stack of(const double* data, const Shape& batch, Index rows = 1, Index cols = 1);

  Index size() const { return rows * cols; }
  bool has_contiguous_items() const {
    return !converter && (cols == 1 || col_stride == 8) && (rows == 1 || row_stride == 8 * cols);
  }
  Stack row_range(Index first, Index count) const;
};

// Finds and loads the items of a stack that is broadcast to a larger batch, without expanding it.
class Reader {
 public:
  Reader(const Stack& stack, const Shape& batch);

  bool is_shared() const { return evenly_spaced_ && step_ == 0; }
  // Whether the whole batch is one C-contiguous run of doubles.
  bool is_contiguous() const { return contiguous_ && evenly_spaced_ && step_ == 8 * stack.size(); }
  const char* address(Index item) const;
  // One item, as a stack without batch axes.
  Stack item(Index item) const;

  // Puts the items first, ..., first + count - 1 in the lanes of to[0], ..., to[size - 1], in
  // row-major order. Spare lanes repeat the last item.
  template <class T>
  void load(Index first, Index count, T* to) const {
    load_rows(first, count, 0, stack.rows, to);
  }

  // The same for `length` rows of each item, from row `top`.
  template <class T>
  void load_rows(Index first, Index count, Index top, Index length, T* to) const;

  const Stack& stack;

 private:
  template <class T>
  void gather(Index first, Index count, Index top, Index rows, T* to) const;

  const Shape& batch_;
  const bool contiguous_;
  bool evenly_spaced_ = true;
  Index step_ = 0;  // bytes between items, when evenly spaced
};

// Copies a stack to contiguous memory. Returns the place of the first value that is not in
// (above, most], or -1.
Index copy_checked(const Stack& stack, double above, double most, double* out);

bool all_finite(const double* values, Index count);

// The inverse of Reader::load, into `count` items that are adjacent, or `stride` doubles apart.
template <class T>
void store_items(const T* from, Index size, Index count, double* items, Index stride = 0);

}  // namespace conjugant
