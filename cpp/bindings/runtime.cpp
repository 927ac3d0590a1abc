#include "bindings/arrays.hpp"
#include "conjugant/runtime/errors.hpp"

namespace conjugant::bindings {
namespace {

// A read-only float64 copy of a parameter whose entries are all finite and greater than `above`.
py::object parameter(py::handle value, const char* name, int event_ndim, double above,
                     bool may_be_infinite) {
  const Argument argument(value, event_ndim, name);
  const Stack& stack = argument.stack;
  Shape event{stack.rows, stack.cols};
  event.resize(event_ndim);
  if (stack.size() == 0)
    fail(name, " has an empty event axis: its items have shape ", to_string(event));
  const Output copy(stack.batch, event);
  const double most = may_be_infinite ? infinity : std::numeric_limits<double>::max();
  if (const Index size = stack.size(), e = copy_checked(stack, above, most, copy.data); e >= 0) {
    const double found = copy.data[e];
    std::ostringstream need, place;
    if (found <= above && above > -infinity)
      above == 0 ? need << "positive" : need << "greater than " << above;
    else need << (may_be_infinite ? "a number" : "finite");
    if (event_ndim == 1) place << "entry " << e % size << " ";
    if (event_ndim == 2)
      place << "entry [" << e % size / stack.cols << ", " << e % stack.cols << "] ";
    fail(name, at_batch_index(stack.batch, e / size), " must be ", need.str(), ", but ",
         place.str(), "is ", found);
  }
  py::detail::array_proxy(copy.array.ptr())->flags &= ~py::detail::npy_api::NPY_ARRAY_WRITEABLE_;
  return copy.array;
}

}  // namespace

void bind_runtime(py::module_& module) {
  module.def("get_num_threads", thread_count);
  module.def("set_num_threads", set_thread_count);
  module.def("parameter", parameter);
  module.attr("compiler") = __VERSION__;
}

}  // namespace conjugant::bindings
