// Between NumPy and the core: views of inputs, new outputs, and calls without the GIL.
#pragma once

#include "conjugant/runtime/stack.hpp"
#include "conjugant/runtime/threads.hpp"

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

namespace conjugant::bindings {

namespace py = pybind11;
using Array = const py::array&;

// A view of an array's last event_ndim axes as items. It does not keep the array alive.
Stack stack_of(const py::array& array, int event_ndim, const char* name = "an array");

// Any array-like of real numbers as a stack, with a copy only when the core cannot read it in
// place.
class Argument {
 public:
  Argument(py::handle value, int event_ndim, const char* name);
  Argument(const Argument&) = delete;
  // Fails unless the items have this shape.
  const Argument& with_event(const Shape& event) const;

  Stack stack;

 private:
  const char* name_;
  py::object array_;
  double scalar_;
};

Shape shape_of(py::handle sequence);
py::tuple to_tuple(const Shape& shape);

// Throws TooLargeError if this many doubles cannot fit in memory.
void require_memory(double count);

// A new C-contiguous float64 array of shape (*batch, *event).
struct Output {
  explicit Output(const Shape& batch, const Shape& event = {});
  // The array, or a NumPy scalar if it has no axes.
  py::object result() const;

  py::object array;
  double* data;
};

// Lets other Python threads run, and hears Ctrl-C. `report` is called about every 50 ms.
class LongCall : Watcher {
 public:
  explicit LongCall(std::function<void()> report = {})
      : report_(std::move(report)), thread_(PyEval_SaveThread()) {}
  ~LongCall() override;

 private:
  void look() override;
  std::function<void()> report_;
  PyThreadState* const thread_;
};

// Runs work on this many numbers. Tiny calls keep the GIL: taking it back can cost more than they
// do.
template <class Work>
void run(Index size, Work work) {
  if (size < 2000) return work();
  const LongCall call;
  work();
}

}  // namespace conjugant::bindings
