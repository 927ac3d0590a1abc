// Runs a kernel over a batch, one group of items at a time, with an item in each lane.
//
//   for_each_group(batch, cost, [&]<class T>(Group<T>& group) {
//     Input<T> x(group, points);                          // set-up: once for each thread
//     while (group.next()) group.store(f(x.load()), out);
//   });
#pragma once

#include <algorithm>

#include "conjugant/runtime/arena.hpp"
#include "conjugant/runtime/stack.hpp"
#include "conjugant/runtime/threads.hpp"

namespace conjugant {

// What one item needs, roughly. It decides the number type and the size of a task.
struct Cost {
  Index values;            // numbers in the workspace
  double operations;       // multiply-adds
  bool is_vector = false;  // with one column, only the lanes can fill a register tile
};

template <class T>
class Group {
 public:
  Group(const Shape& shape, Tasks& tasks, Index task_size)
      : batch(shape), tasks_(tasks), task_size_(task_size), total_(item_count(shape)) {}

  // Moves to the next group of items, if any is left.
  CONJUGANT_INLINE bool next() {
    first += count;
    if (first == task_end_) {
      const auto task = tasks_.next();
      if (!task) return false;
      first = *task * task_size_;
      task_end_ = std::min(total_, first + task_size_);
    }
    count = std::min<Index>(lane_count<T>, task_end_ - first);
    return true;
  }

  Index left_in_task() const { return task_end_ - first; }

  Matrix<T> matrix(Index rows, Index cols = 1) { return arena.matrix<T>(rows, cols); }
  Matrix<T> zeros(Index rows, Index cols = 1) { return arena.zeros<T>(rows, cols); }

  // Writes this group's results to their places in a C-contiguous output.
  void store(const Matrix<T>& values, double* out) const {
    store_items(values.data, values.size(), count, out + first * values.size());
  }
  CONJUGANT_INLINE void store(const T& value, double* out) const {
    if (count == lane_count<T>)
      std::memcpy(out + first, static_cast<const void*>(&value), sizeof value);
    else store_items(&value, 1, count, out + first);
  }

  const Shape& batch;
  Index first = 0, count = 0;
  Arena arena;

 private:
  Tasks& tasks_;
  const Index task_size_, total_;
  Index task_end_ = 0;
};

// A copy of the group's items, which the kernel may overwrite.
template <class T>
class Input {
 public:
  Input(Group<T>& group, const Stack& stack)
      : reader(stack, group.batch), values(group.matrix(stack.rows, stack.cols)), group_(group) {}

  CONJUGANT_INLINE const Matrix<T>& load() const {
    reader.load(group_.first, group_.count, values.data);
    return values;
  }

  const Reader reader;
  const Matrix<T> values;

 private:
  const Group<T>& group_;
};

// A scalar parameter. When the whole batch shares it, it is read once.
template <class T>
class ScalarParameter {
 public:
  ScalarParameter(Group<T>& group, const Stack& stack)
      : reader_(stack, group.batch), group_(group) {
    if (reader_.is_shared()) reader_.load(0, 1, &value_);
  }

  CONJUGANT_INLINE const T& load() {
    if (!reader_.is_shared()) reader_.load(group_.first, group_.count, &value_);
    return value_;
  }

  // 1 / load(), after a call of load().
  CONJUGANT_INLINE const T& inverse() {
    if (!reader_.is_shared() || !has_inverse_) inverse_ = 1.0 / value_;
    has_inverse_ = true;
    return inverse_;
  }

 private:
  T value_ = 0.0, inverse_ = 0.0;
  bool has_inverse_ = false;
  const Reader reader_;
  const Group<T>& group_;
};

// A matrix parameter. When the whole batch shares it, it stays a matrix of plain doubles.
template <class T>
class MatrixParameter {
 public:
  MatrixParameter(Group<T>& group, const Stack& stack)
      : reader_(stack, group.batch), group_(group) {
    if (!reader_.is_shared()) {
      own_ = group.matrix(stack.rows, stack.cols);
      return;
    }
    shared_ = {reinterpret_cast<const double*>(stack.data), stack.rows, stack.cols, stack.cols, 1};
    if (stack.has_contiguous_items()) return;
    const auto packed = group.arena.template matrix<double>(stack.rows, stack.cols);
    reader_.load(0, 1, packed.data);
    shared_.data = packed.data;
  }

  bool is_shared() const { return reader_.is_shared(); }

  // Calls use(matrix) with the group's values: a Matrix<const double> or a Matrix<const T>.
  template <class Use>
  CONJUGANT_INLINE void visit(Use use) {
    if (is_shared()) return use(shared_);
    if (loaded_ != group_.first) reader_.load(loaded_ = group_.first, group_.count, own_.data);
    use(Matrix<const T>{own_.data, own_.rows, own_.cols, own_.cols, 1});
  }

  // x += sign · parameter, for an x of the same shape without gaps.
  CONJUGANT_INLINE void add_to(const Matrix<T>& x, double sign = 1) {
    visit([to = x.data, size = x.size(), sign](const auto& values) CONJUGANT_LAMBDA {
      const auto* from = values.data;
      for (Index e = 0; e < size; ++e) to[e] += sign * from[e];
    });
  }
  CONJUGANT_INLINE void subtract_from(const Matrix<T>& x) { add_to(x, -1); }

 private:
  const Reader reader_;
  const Group<T>& group_;
  Matrix<const double> shared_;
  Matrix<T> own_;
  Index loaded_ = -1;
};

// Runs the kernel with the number type T. Tasks take about 0.1 ms, and their bounds do not depend
// on the number of threads.
template <class T, class Kernel>
void for_each_group_of(const Shape& batch, double operations, const Kernel& kernel) {
  const Index count = item_count(batch);
  if (count == 0) return;
  const Index task_size = lane_count<T> * (1 + Index(1.5e6 / (operations + 10) / lane_count<T>));
  const auto worker = [&](Tasks& tasks) {
    Group<T> group(batch, tasks, task_size);
    kernel(group);
  };
  run_workers(count <= task_size ? 1 : (count + task_size - 1) / task_size, std::cref(worker));
}

// Runs the kernel with the number type that suits the size of the items and of the batch.
template <class Kernel>
void for_each_group(const Shape& batch, const Cost& cost, const Kernel& kernel) {
  const Index count = item_count(batch);
  const Index wide_bytes = cost.is_vector ? 512 << 10 : 64 << 10, lane_bytes = 2 << 20;
  const double operations = cost.operations + 8.0 * double(cost.values);
  if (count >= lane_count<Wide> && cost.values * Index(sizeof(Wide)) <= wide_bytes)
    for_each_group_of<Wide>(batch, operations, kernel);
  else if (operations < 1500 ||
           (2 * count > lane_count<Lane> && cost.values * Index(sizeof(Lane)) <= lane_bytes))
    for_each_group_of<Lane>(batch, operations, kernel);
  else for_each_group_of<double>(batch, operations, kernel);
}

// The same for long kernels, which gain little from Wide and are slow to compile.
template <class Kernel>
void for_each_narrow_group(const Shape& batch, const Cost& cost, const Kernel& kernel) {
  const bool in_lanes = item_count(batch) > 1 && cost.values * Index(sizeof(Lane)) <= 4 << 20;
  if (in_lanes) for_each_group_of<Lane>(batch, cost.operations, kernel);
  else for_each_group_of<double>(batch, cost.operations, kernel);
}

// The same for kernels on scalars, which always fit the lanes.
template <class Kernel>
void for_each_scalar_group(const Shape& batch, const Kernel& kernel) {
  constexpr double operations = 60;
  if (item_count(batch) > lane_count<Lane>) for_each_group_of<Wide>(batch, operations, kernel);
  else for_each_group_of<Lane>(batch, operations, kernel);
}

// out = f(a, b, ...) for each item of broadcast scalar stacks.
template <class F, class... Stacks>
void map_scalars(const Shape& batch, double* out, F f, const Stacks&... stacks) {
  for_each_scalar_group(batch, [&]<class T>(Group<T>& group) {
    [&](auto&&... arguments) {
      while (group.next()) group.store(T(f(arguments.load()...)), out);
    }(ScalarParameter<T>(group, stacks)...);
  });
}

}  // namespace conjugant
