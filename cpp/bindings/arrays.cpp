#include "bindings/arrays.hpp"

#include <unistd.h>

#include "conjugant/runtime/errors.hpp"

namespace conjugant::bindings {
namespace {

using Numpy = py::detail::npy_api;

// Runs work that may wait for the GIL. While the interpreter exits, Python before 3.14 ends a
// daemon thread there by unwinding its stack, which would abort the process at our first
// destructor. Such a thread sleeps instead until the process ends, as it does in later versions.
template <class Work>
__attribute__((noinline)) void sleeping_at_exit(Work work) {
  struct Guard {
    const int exceptions = std::uncaught_exceptions();  // that unwinding is not counted
    bool has_returned = false;
    ~Guard() {
      while (!has_returned && std::uncaught_exceptions() == exceptions) pause();
    }
  } guard;
  work();
  guard.has_returned = true;
}

void take_gil(PyThreadState* thread) {
  sleeping_at_exit([&] { PyEval_RestoreThread(thread); });
}

// Calls module.name(*arguments). The function is looked up once, and kept in the cache.
template <class... Arguments>
py::object call_python(py::handle& cache, const char* module, const char* name,
                       const Arguments&... arguments) {
  if (!cache) cache = py::object(py::module_::import(module).attr(name)).release();
  const py::tuple packed = py::make_tuple(arguments...);
  PyObject* result = nullptr;
  sleeping_at_exit([&] { result = PyObject_CallObject(cache.ptr(), packed.ptr()); });
  if (!result) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

// The converter for a dtype that the core reads in place: null for aligned float64.
std::optional<Converter> converter_for(const py::array& array) {
  const py::dtype type = array.dtype();
  if (type.byteorder() != '=' && type.byteorder() != '|') return std::nullopt;
  switch (type.char_()) {
    case 'd':
      return array.flags() & Numpy::NPY_ARRAY_ALIGNED_ ? nullptr : convert<double>;
    case 'f':
      return convert<float>;
    case '?':
    case 'B':
      return convert<unsigned char>;
    case 'b':
      return convert<signed char>;
    case 'h':
      return convert<short>;
    case 'i':
      return convert<int>;
    case 'l':
      return convert<long>;
    case 'q':
      return convert<long long>;
    default:
      return std::nullopt;
  }
}

}  // namespace

Stack stack_of(const py::array& array, int event_ndim, const char* name) {
  const Index batch_ndim = array.ndim() - event_ndim;
  const auto *shape = array.shape(), *strides = array.strides();
  if (batch_ndim < 0)
    fail(name, " must be a ", event_ndim == 1 ? "vector" : "matrix",
         " or a batch of them, but has shape ", to_string(Shape(shape, shape + array.ndim())));
  const auto converter = converter_for(array);
  if (!converter) throw py::type_error(std::string(name) + " must be an array of float64");
  Stack stack{static_cast<const char*>(array.data()),
              {shape, shape + batch_ndim},
              {strides, strides + batch_ndim}};
  stack.converter = *converter;
  if (event_ndim >= 1) stack.rows = shape[batch_ndim], stack.row_stride = strides[batch_ndim];
  if (event_ndim == 2)
    stack.cols = shape[batch_ndim + 1], stack.col_stride = strides[batch_ndim + 1];
  return stack;
}

Argument::Argument(py::handle value, int event_ndim, const char* name) : name_(name) {
  if (event_ndim == 0 && PyFloat_Check(value.ptr())) {
    scalar_ = PyFloat_AS_DOUBLE(value.ptr());
    stack.data = reinterpret_cast<const char*>(&scalar_);
    return;
  }
  static py::handle as_real;
  const bool is_plain = Py_TYPE(value.ptr()) == Numpy::get().PyArray_Type_;
  if (is_plain && converter_for(py::reinterpret_borrow<py::array>(value)))
    array_ = py::reinterpret_borrow<py::object>(value);
  else array_ = call_python(as_real, "conjugant._arguments", "as_real", value, name);
  stack = stack_of(py::reinterpret_borrow<py::array>(array_), event_ndim, name);
}

const Argument& Argument::with_event(const Shape& event) const {
  if (event.empty() || (stack.rows == event[0] && (event.size() == 1 || stack.cols == event[1])))
    return *this;
  fail(name_, " has shape ", to_string(shape_of(array_.attr("shape"))),
       ", but must end in the event shape ", to_string(event));
}

Shape shape_of(py::handle sequence) {
  Shape shape;
  for (const py::handle length : sequence) shape.push_back(length.cast<Index>());
  return shape;
}

py::tuple to_tuple(const Shape& shape) {
  py::tuple tuple(shape.size());
  for (std::size_t axis = 0; axis < shape.size(); ++axis) tuple[axis] = shape[axis];
  return tuple;
}

void require_memory(double count) {
  static py::handle check;
  if (count > 1e7) call_python(check, "conjugant._memory", "require_memory", count);
}

Output::Output(const Shape& batch, const Shape& event) {
  Shape shape = batch;
  shape.insert(shape.end(), event.begin(), event.end());
  double count = 1;
  for (const Index length : shape) count *= double(length);
  require_memory(count);
  const auto& numpy = Numpy::get();
  array = py::reinterpret_steal<py::object>(numpy.PyArray_NewFromDescr_(
      numpy.PyArray_Type_, numpy.PyArray_DescrFromType_(Numpy::NPY_DOUBLE_), int(shape.size()),
      shape.data(), nullptr, nullptr, 0, nullptr));
  if (!array) throw py::error_already_set();
  data = reinterpret_cast<double*>(py::detail::array_proxy(array.ptr())->data);
}

py::object Output::result() const {
  const auto* const fields = py::detail::array_proxy(array.ptr());
  if (fields->nd > 0) return array;
  PyObject* const scalar = Numpy::get().PyArray_Scalar_(data, fields->descr, nullptr);
  if (!scalar) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(scalar);
}

LongCall::~LongCall() { take_gil(thread_); }

void LongCall::look() {
  struct WithGil {
    explicit WithGil(PyThreadState* thread) { take_gil(thread); }
    ~WithGil() { PyEval_SaveThread(); }
  } const held(thread_);
  sleeping_at_exit([&] {
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    if (report_) report_();
  });
}

}  // namespace conjugant::bindings
