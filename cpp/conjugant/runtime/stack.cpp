#include "conjugant/runtime/stack.hpp"

#include <algorithm>

#include "conjugant/runtime/errors.hpp"
#include "conjugant/runtime/transpose.hpp"

namespace conjugant {
namespace {

constexpr Index values_between_looks = 1 << 18;  // for Ctrl-C, while one huge item is copied

// The stride of a stack along the axis that is `back` places from the end of a broadcast batch.
Index broadcast_stride(const Stack& stack, Index back) {
  const Index axis = std::ssize(stack.batch) - back;
  return axis < 0 || stack.batch[axis] == 1 ? 0 : stack.batch_strides[axis];
}

const double* as_doubles(const char* address) { return reinterpret_cast<const double*>(address); }

}  // namespace

Index item_count(const Shape& shape) {
  Index count = 1;
  for (const Index length : shape) count *= length;
  return count;
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const Index length : shape)
    text.append(text.empty() ? "" : ", ").append(std::to_string(length));
  return std::string("(").append(text).append(shape.size() == 1 ? ",)" : ")");
}

std::string at_batch_index(const Shape& batch, Index item) {
  if (batch.empty()) return "";
  Shape index(batch.size());
  for (Index axis = std::ssize(batch) - 1; axis >= 0; item /= batch[axis--])
    index[axis] = item % batch[axis];
  return " at batch index " + (index.size() == 1 ? std::to_string(index[0]) : to_string(index));
}

Shape broadcast(std::initializer_list<NamedShape> shapes) {
  Shape common;
  for (const auto& [name, shape] : shapes) {
    if (shape.size() > common.size())
      common.insert(common.begin(), shape.size() - common.size(), 1);
    for (std::size_t back = 1; back <= shape.size(); ++back) {
      Index& length = common[common.size() - back];
      const Index other = shape[shape.size() - back];
      if (length == 1) length = other;
      if (other == 1 || other == length) continue;
      std::string list;
      for (const auto& each : shapes)
        list.append(list.empty() ? "" : ", ")
            .append(each.name)
            .append(" has ")
            .append(to_string(each.shape));
      fail("the batch shapes do not broadcast: ", list);
    }
  }
  return common;
}

Stack Stack::of(const double* data, const Shape& batch, Index rows, Index cols) {
  Stack stack{reinterpret_cast<const char*>(data), batch, batch, rows, cols, 8 * cols, 8, nullptr};
  Index stride = 8 * rows * cols;
  for (Index axis = std::ssize(batch) - 1; axis >= 0; stride *= batch[axis--])
    stack.batch_strides[axis] = stride;
  return stack;
}

Stack Stack::row_range(Index first, Index count) const {
  Stack range = *this;
  range.data += first * row_stride;
  range.rows = count;
  return range;
}

Reader::Reader(const Stack& source, const Shape& batch)
    : stack(source), batch_(batch), contiguous_(source.has_contiguous_items()) {
  Index inner_items = 1;
  for (Index back = 1; back <= std::ssize(batch); ++back) {
    const Index length = batch[batch.size() - back], stride = broadcast_stride(stack, back);
    if (length == 1) continue;
    if (inner_items == 1) step_ = stride;
    if (stride != step_ * inner_items) evenly_spaced_ = false;
    inner_items *= length;
  }
}

const char* Reader::address(Index item) const {
  if (evenly_spaced_) return stack.data + item * step_;
  const char* place = stack.data;
  for (Index back = 1; item > 0; ++back) {
    const Index length = batch_[batch_.size() - back];
    place += item % length * broadcast_stride(stack, back);
    item /= length;
  }
  return place;
}

Stack Reader::item(Index item) const {
  return {address(item),  {}, {}, stack.rows, stack.cols, stack.row_stride, stack.col_stride,
          stack.converter};
}

template <class T>
void Reader::load_rows(Index first, Index count, Index top, Index length, T* to) const {
  if (length > 1 && length * stack.cols > values_between_looks) [[unlikely]] {
    const Index half = length / 2;
    load_rows(first, count, top, half, to);
    check_interrupt();
    return load_rows(first, count, top + half, length - half, to + half * stack.cols);
  }
  if constexpr (!is_scalar<T>) {
    using registers::W;
    const Index size = length * stack.cols, step = step_;
    if (contiguous_ && evenly_spaced_ && count == lane_count<T>) {
      const char* items = stack.data + first * step + top * stack.row_stride;
      // The processor does not foresee reads that take turns among so many items.
      if (step == 8 * size && size >= 64 && size <= 128)
        for (Index at = 0; at < lane_count<T> * step; at += 64)
          __builtin_prefetch(items + lane_count<T> * step + at, 0, 2);
      if (size >= W) {
        for (int k = 0; k < lane_count<T> / W; ++k, items += W * step)
          registers::read_blocks([&](int i) { return as_doubles(items + i * step); }, size, to, k);
        return;
      }
      if (step == 8 * size)
        return with_fixed<W - 1>(
            size, [&](auto fixed) { registers::read_narrow<fixed>(as_doubles(items), to); });
    }
  }
  gather(first, count, top, length, to);
}

// The general case: a short group, an uneven broadcast, odd strides or another element type.
template <class T>
void Reader::gather(Index first, Index count, Index top, Index rows, T* to) const {
  constexpr int width = lane_count<T>;
  const Converter read = stack.converter ? stack.converter : convert<double>;
  const Index size = rows * stack.cols;
  if (size == 0) return;
  const bool by_columns =
      !stack.converter && stack.row_stride == 8 && rows >= register_width && !contiguous_;
  if (evenly_spaced_ && count == width && width > 1 &&
      !by_columns) {  // one run across the items for each entry
    const char* items = address(first) + top * stack.row_stride;
    for (Index i = 0; i < rows; ++i)
      for (Index j = 0; j < stack.cols; ++j, ++to) {
        const char* const run = items + i * stack.row_stride + j * stack.col_stride;
        if (step_ == 8 && !stack.converter) std::memcpy(lanes(*to), run, sizeof(T));
        else read(run, step_, width, lanes(*to), 1);
      }
    return;
  }
  const char* items[width];
  items[0] = address(first) + top * stack.row_stride;
  for (Index i = 1; i < width; ++i)
    items[i] = i < count ? address(first + i) + top * stack.row_stride : items[i - 1];
  if (contiguous_ && width == 1) return void(std::memcpy(lanes(*to), items[0], 8 * size));
  if (contiguous_ && count == 1) {
    for (Index e = 0; e < size; ++e) to[e] = as_doubles(items[0])[e];
    return;
  }
  if constexpr (width > 1) {
    using registers::W;
    if (contiguous_ && size >= W) {
      for (int k = 0; k < width / W; ++k)
        registers::read_blocks([&](int i) { return as_doubles(items[k * W + i]); }, size, to, k);
      return;
    }
    if (by_columns) {  // as data frames hold them
      for (Index j = 0; j < stack.cols; ++j) {
        for (int k = 0; k < width / W; ++k) {
          const auto column = [&](int i) {
            return as_doubles(items[k * W + i] + j * stack.col_stride);
          };
          registers::read_blocks(column, rows, to + j, k, stack.cols);
        }
      }
      return;
    }
  }
  for (Index item = 0; item < width; ++item) {
    double* values = lanes(*to) + item;
    if (contiguous_) {
      convert<double>(items[item], 8, size, values, width);
    } else if (rows > stack.cols) {
      for (Index j = 0; j < stack.cols; ++j)
        read(items[item] + j * stack.col_stride, stack.row_stride, rows, values + j * width,
             stack.cols * width);
    } else {
      for (Index i = 0; i < rows; ++i)
        read(items[item] + i * stack.row_stride, stack.col_stride, stack.cols,
             values + i * stack.cols * width, width);
    }
  }
}

bool all_finite(const double* values, Index count) {
  std::uint64_t carries = 0;  // a full exponent carries into the sign bit
  for (Index e = 0; e < count; ++e) carries |= bits_of(abs(values[e])) + (std::uint64_t{1} << 52);
  return carries >> 63 == 0;
}

Index copy_checked(const Stack& stack, double above, double most, double* out) {
  const Index size = stack.size(), count = item_count(stack.batch), total = size * count;
  const Reader reader(stack, stack.batch);
  const double* from = reader.is_contiguous() ? as_doubles(stack.data) : out;
  for (Index item = 0; from == out && item < count; ++item) reader.load(item, 1, out + item * size);
  Index e = 0;
  for (Wide x; e + lane_count<Wide> <= total; e += lane_count<Wide>) {
    x = Wide::from_parts([&](int k) { return registers::load(from + e + k * register_width); });
    if (!all(x > above && x <= most)) break;
    for (int k = 0; k < 4; ++k) registers::store(x.part[k], out + e + k * register_width);
  }
  for (; e < total; ++e) {
    out[e] = from[e];
    if (!(out[e] > above && out[e] <= most)) return e;
  }
  return -1;
}

template <class T>
void store_items(const T* from, Index size, Index count, double* items, Index stride) {
  if (stride == 0) stride = size;
  if (size > values_between_looks) [[unlikely]] {
    store_items(from, size / 2, count, items, stride);
    check_interrupt();
    return store_items(from + size / 2, size - size / 2, count, items + size / 2, stride);
  }
  if constexpr (!is_scalar<T>) {
    using registers::W;
    if (count == lane_count<T> && size >= W) {
      for (int k = 0; k < lane_count<T> / W; ++k)
        registers::write_blocks(from, k, size, stride, items + k * W * stride);
      return;
    }
    if (count == lane_count<T> && stride == size)
      return with_fixed<W - 1>(size,
                               [&](auto fixed) { registers::write_narrow<fixed>(from, items); });
  }
  for (Index item = 0; item < count; ++item)
    for (Index e = 0; e < size; ++e) items[item * stride + e] = lane(from[e], item);
}

#define INSTANTIATE(T)                                                   \
  template void Reader::load_rows(Index, Index, Index, Index, T*) const; \
  template void store_items(const T*, Index, Index, double*, Index);
CONJUGANT_FOR_EACH_NUMBER(INSTANTIATE)

}  // namespace conjugant
