#include "bindings/arrays.hpp"
#include "bindings/holder.hpp"
#include "conjugant/math/covariance.hpp"
#include "conjugant/math/eigen.hpp"
#include "conjugant/math/gamma.hpp"
#include "conjugant/math/orthogonal.hpp"
#include "conjugant/math/recurrence.hpp"
#include "conjugant/math/symmetric.hpp"
#include "conjugant/runtime/errors.hpp"

namespace conjugant::bindings {
namespace {

using Form = Covariance::Form;

template <class F, class... Stacks>
py::object elementwise(F f, const Stacks&... stacks) {
  const Shape batch = broadcast({NamedShape{"an argument", stacks.batch}...});
  const Output out(batch);
  run(item_count(batch), [&] { map_scalars(batch, out.data, f, stacks...); });
  return out.result();
}

template <class F>
void bind_unary(py::module_& module, const char* name, F f) {
  module.def(name, [f](py::handle x) { return elementwise(f, Argument(x, 0, "x").stack); });
}

Held<Covariance> make_factor(Form form, const py::array& values, const py::array& log_det) {
  return {{form, stack_of(values, form == Form::diagonal ? 1 : 2), stack_of(log_det, 0)},
          py::make_tuple(values, log_det)};
}

Held<Covariance> factor_matrix(const py::array& matrix, const char* name, bool is_precision) {
  const Stack stack = stack_of(matrix, 2, name);
  if (stack.rows != stack.cols)
    fail(name, " must be square, but has shape ", to_string(shape_of(matrix.attr("shape"))));
  const Output factors(stack.batch, {stack.rows, stack.rows}), log_dets(stack.batch);
  run(matrix.size(),
      [&] { factor_positive_definite(name, stack, is_precision, factors.data, log_dets.data); });
  return make_factor(is_precision ? Form::whitener : Form::cholesky, factors.array, log_dets.array);
}

py::object apply(const Covariance& covariance, py::handle x, bool whiten) {
  const Argument argument(x, 2, "x");
  const Shape event{covariance.size(), argument.stack.cols};
  const Shape batch = broadcast(
      {{"the covariance", covariance.batch()}, {"x", argument.with_event(event).stack.batch}});
  const Output out(batch, event);
  run(item_count(batch) * event[0] * item_count(event),
      [&] { apply_factor(covariance, argument.stack, whiten, batch, out.data); });
  return out.array;
}

template <auto restrict>
py::object restrict_steps(const py::array& steps,
                          const py::array_t<bool, py::array::c_style>& keep) {
  const Stack stack = stack_of(steps, 2);
  const Index count = std::count(keep.data(), keep.data() + keep.size(), true);
  const Output out(stack.batch, {count, 4});
  run(steps.size(), [&] { restrict(stack, keep.data(), count, out.data); });
  return out.array;
}

}  // namespace

void bind_math(py::module_& module) {
  module.attr("eigen") =
      py::make_tuple(EIGEN_WORLD_VERSION, EIGEN_MAJOR_VERSION, EIGEN_MINOR_VERSION);

  bind_unary(module, "log", [](const auto& x) { return log(x); });
  bind_unary(module, "log1p", [](const auto& x) { return log1p(x); });
  bind_unary(module, "log1pmx", [](const auto& x) { return log1pmx(x); });
  bind_unary(module, "exp", [](const auto& x) { return exp(x); });
  bind_unary(module, "expm1", [](const auto& x) { return expm1(x); });
  bind_unary(module, "gamma_peak", [](const auto& a) { return gamma_peak(a); });
  bind_unary(module, "digamma_gap", [](const auto& a) { return digamma_gap(a); });
  module.def("log_gamma_ratio", [](py::handle a, py::handle h) {
    return elementwise([](const auto& x, const auto& step) { return log_gamma_ratio(x, step); },
                       Argument(a, 0, "a").stack, Argument(h, 0, "h").stack);
  });

  module.def("gamma_drop", [](py::handle a, py::handle y) {
    return elementwise([](const auto& h, const auto& x) { return gamma_drop(h, x, x - h); },
                       Argument(a, 0, "a").stack, Argument(y, 0, "y").stack);
  });

  using Factor = Held<Covariance>;
  py::class_<Factor>(module, "Factor")
      .def(py::init([](int form, const py::array& values, const py::array& log_det) {
        return make_factor(Form(form), values, log_det);
      }))
      .def_property_readonly("form", [](const Factor& self) { return int(self.value.form); })
      .def_property_readonly("values",
                             [](const Factor& self) { return py::object(self.owners[0]); })
      .def_property_readonly("log_det",
                             [](const Factor& self) { return py::object(self.owners[1]); })
      .def("whiten", [](const Factor& self, py::handle x) { return apply(self.value, x, true); })
      .def("color", [](const Factor& self, py::handle x) { return apply(self.value, x, false); });
  module.def("factor_matrix", factor_matrix);

  module.def("expand_factor", [](const py::array& lower) {
    const Stack stack = stack_of(lower, 2);
    const Output out(stack.batch, {stack.rows, stack.rows});
    run(lower.size(), [&] { expand_factor(stack, out.data); });
    return out.array;
  });
  module.def("lower_root", [](const py::array& z) {
    const Stack stack = stack_of(z, 2);
    const Output out(stack.batch, {stack.rows, stack.rows});
    run(z.size(), [&] { lower_roots(stack, out.data); });
    return out.array;
  });

  module.def("recurrence_marginal", restrict_steps<recurrence::marginal>);
  module.def("recurrence_conditional", restrict_steps<recurrence::conditional>);
  module.def("recurrence_mismatch", [](const py::array& steps, const py::array& model) {
    const Stack truth = stack_of(steps, 2), assumed = stack_of(model, 2);
    const Shape batch = broadcast({{"p", truth.batch}, {"q", assumed.batch}});
    const Output out(batch);
    run(steps.size() + model.size(),
        [&] { recurrence::mismatch(truth, assumed, batch, out.data); });
    return out.result();
  });
  module.def("recurrence_variances", [](const py::array& steps) {
    const Stack stack = stack_of(steps, 2);
    const Output out(stack.batch, {stack.rows});
    run(steps.size(), [&] { recurrence::variances(stack, out.data); });
    return out.array;
  });
}

}  // namespace conjugant::bindings
