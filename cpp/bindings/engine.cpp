// The conjugate engine: moments of data, and posteriors from them.
#include "bindings/holder.hpp"
#include "bindings/records.hpp"
#include "conjugant/engine/moments.hpp"
#include "conjugant/engine/projection.hpp"
#include "conjugant/engine/questions.hpp"
#include "conjugant/runtime/errors.hpp"

namespace conjugant::bindings {
namespace {

// Rows from a tuple (x, y, weights, counts), of which the last two may be None.
class RowArguments {
 public:
  explicit RowArguments(const py::tuple& given) : x_(given[0], 2, "X"), y_(given[1], 2, "Y") {
    const auto column = [](py::handle value) {
      return value.is_none() ? std::optional<Stack>()
                             : stack_of(py::reinterpret_borrow<py::array>(value), 1);
    };
    rows = {std::move(x_.stack), std::move(y_.stack), column(given[2]), column(given[3])};
    if (rows.x.rows != rows.y.rows) fail("X has ", rows.x.rows, " rows, but Y has ", rows.y.rows);
  }

  // The batch shape together with moments, which must be of the same variables.
  Shape batch(const std::optional<Stack>& moments) const {
    const Shape none;
    if (moments && moments->cols != rows.width())
      fail("the fit has ", moments->cols - 1, " columns, but the data has ", rows.width() - 1);
    return broadcast({{"X", rows.x.batch},
                      {"Y", rows.y.batch},
                      {"weights", rows.weights ? rows.weights->batch : none},
                      {"counts", rows.counts ? rows.counts->batch : none},
                      {"the fit", moments ? moments->batch : none}});
  }

  Rows rows;

 private:
  Argument x_, y_;
};

// The moments, or None if the rows held a NaN or an infinity.
py::object absorb_rows(py::handle before, const py::tuple& given, double constant, double pairing) {
  RowArguments arguments(given);
  arguments.rows.constant = constant, arguments.rows.pairing = pairing;
  const auto earlier = before.is_none() ? std::optional<Stack>()
                                        : stack_of(py::reinterpret_borrow<py::array>(before), 2);
  const Shape batch = arguments.batch(earlier);
  const Index m = arguments.rows.width(), height = m + Moments<double>::extra_rows,
              items = item_count(batch);
  require_memory(4.0 * double(m) * double(m));
  const Output out(batch, {height, m});
  bool is_finite = false;
  run(items * (arguments.rows.length() + m) * m,
      [&] { is_finite = absorb(earlier, arguments.rows, batch, out.data); });
  return is_finite ? out.array : py::none();
}

// The short way for a stream: one fit, and one row as two vectors of float64. For any other
// arguments it gives None, as it does for a row that is not finite.
py::object absorb_one_row(Array before, py::handle x, py::handle y, Index p) {
  const auto row = [](py::handle value) -> std::optional<Stack> {
    if (Py_TYPE(value.ptr()) != py::detail::npy_api::get().PyArray_Type_) return {};
    const auto array = py::reinterpret_borrow<py::array>(value);
    if (array.ndim() != 1 || array.dtype().char_() != 'd' || array.dtype().byteorder() != '=')
      return {};
    Stack stack = stack_of(array, 1);
    std::swap(stack.rows, stack.cols), std::swap(stack.row_stride, stack.col_stride);
    return stack;
  };
  const auto predictors = row(x), responses = row(y);
  if (!predictors || !responses || before.ndim() != 2) return py::none();
  const Rows rows{*predictors, *responses, {}, {}};
  const Stack earlier = stack_of(before, 2);
  if (rows.width() != earlier.cols || rows.y.cols != p) return py::none();
  const Output out({earlier.rows, earlier.cols});
  return absorb(earlier, rows, {}, out.data) ? out.array : py::none();
}

Shape batch_of(const Stack& moments, const Prior& prior) {
  if (moments.cols != prior.upper.rows + !prior.intercept)
    fail("the prior does not match the moments");
  return broadcast({{"the data", moments.batch},
                    {"the prior", prior.upper.batch},
                    {"its df", prior.df.batch},
                    {"its covariance", prior.known_noise ? prior.known_noise->batch() : Shape()}});
}

void bind_posterior(py::module_& module) {
  py::native_enum<CovarianceKind>(module, "CovarianceKind", "enum.Enum")
      .value("proper", CovarianceKind::proper)
      .value("vague", CovarianceKind::vague)
      .value("known", CovarianceKind::known)
      .finalize();
  py::class_<Held<Prior>>(module, "Prior")
      .def(py::init([](Array upper, Array df, Index k, bool intercept, Index flat_rows,
                       CovarianceKind noise, py::handle known_noise) {
        Prior prior{stack_of(upper, 2), stack_of(df, 0), k, intercept, flat_rows, noise, {}};
        if (!known_noise.is_none())
          prior.known_noise = known_noise.cast<const Held<Covariance>&>().value;
        return Held<Prior>{prior, py::make_tuple(upper, df, known_noise)};
      }))
      .def("evidence",
           [](const Held<Prior>& self, Array moments) {
             const Stack stack = stack_of(moments, 2);
             const Shape batch = batch_of(stack, self.value);
             const Output evidence(batch);
             run(item_count(batch) * stack.size(),
                 [&] { find_posterior(stack, self.value, batch, {nullptr, evidence.data}); });
             return evidence.result();
           })
      .def("factor",
           [](const Held<Prior>& self, Array moments) {
             const Stack stack = stack_of(moments, 2);
             const Shape batch = batch_of(stack, self.value);
             const Output upper(batch, {self.value.upper.rows, self.value.upper.rows});
             run(item_count(batch) * stack.size(),
                 [&] { find_posterior(stack, self.value, batch, {nullptr, nullptr, upper.data}); });
             return upper.array;
           })
      .def("parameters",
           [](const Held<Prior>& self, Array moments) {
             const Stack stack = stack_of(moments, 2);
             const Shape batch = batch_of(stack, self.value);
             const Index k = self.value.k, p = self.value.p();
             const Output fault(batch), loc(batch, {k, p}), rows(batch, {k, k}), row_log_det(batch),
                 scale(batch, {p, p}), scale_log_det(batch), evidence(batch);
             const PosteriorOutputs out{fault.data, evidence.data,     nullptr,
                                        loc.data,   rows.data,         row_log_det.data,
                                        scale.data, scale_log_det.data};
             run(item_count(batch) * stack.size(),
                 [&] { find_posterior(stack, self.value, batch, out); });
             return py::make_tuple(fault.array, loc.array, rows.array, row_log_det.array,
                                   scale.array, scale_log_det.array, evidence.result());
           })
      .def("one_step", [](const Held<Prior>& self, Array moments, const py::tuple& given) {
        const RowArguments arguments(given);
        const Stack stack = stack_of(moments, 2);
        const Shape batch = broadcast(
            {{"the data", arguments.batch(stack)}, {"the prior", batch_of(stack, self.value)}});
        const Output out(batch, {arguments.rows.length()});
        run(item_count(batch) * arguments.rows.length() * stack.size(),
            [&] { one_step_densities(stack, self.value, arguments.rows, batch, out.data); });
        return out.array;
      });
}

// (w, which is empty unless it is kept, the leverage, and the excess or, given a noise, its
// distance).
py::tuple project(const Held<Covariance>& design, Array gain, Array shift, const py::tuple& rows,
                  const Held<Covariance>* noise, bool keeps_white) {
  const Projection projection{design.value, stack_of(gain, 2), stack_of(shift, 1)};
  const Argument one(rows[0], 0, "the constant"), x(rows[1], 1, "X"), y(rows[2], 1, "Y");
  const Index k = design.value.size(), p = y.stack.rows, m = 1 + x.stack.rows + p;
  if (projection.shift.rows != m || projection.gain.rows != p)
    fail("the rows do not match the fit");
  const auto spread = noise ? std::optional(noise->value) : std::nullopt;
  const Shape batch = broadcast({{"the fit", design.value.batch()},
                                 {"its shift", projection.shift.batch},
                                 {"its noise", spread ? spread->batch() : Shape()},
                                 {"the constant", one.stack.batch},
                                 {"X", x.stack.batch},
                                 {"Y", y.stack.batch}});
  const Output white(batch, {keeps_white ? k : 0}), leverage(batch),
      last(batch, noise ? Shape() : Shape{p});
  const Projected out{keeps_white ? white.data : nullptr, leverage.data,
                      noise ? nullptr : last.data, last.data};
  run(item_count(batch) * m * k,
      [&] { project_rows(projection, one.stack, x.stack, y.stack, spread, batch, out); });
  return py::make_tuple(white.array, leverage.array, last.array);
}

// (the densities, the shares kept).
py::tuple leave_out(Array leverage, Array distance, Array weights, Array log_det,
                    const std::optional<py::array>& df, Index p) {
  const FittedRows rows{stack_of(leverage, 0),
                        stack_of(distance, 0),
                        stack_of(weights, 0),
                        stack_of(log_det, 0),
                        df ? std::optional(stack_of(*df, 0)) : std::nullopt,
                        p};
  const Shape batch = broadcast({{"the leverages", rows.leverage.batch},
                                 {"the distances", rows.distance.batch},
                                 {"weights", rows.weights.batch},
                                 {"the noise", rows.log_det.batch},
                                 {"its df", df ? rows.df->batch : Shape()}});
  const Output density(batch), share_kept(batch);
  run(item_count(batch), [&] { leave_rows_out(rows, batch, density.data, share_kept.data); });
  return py::make_tuple(density.array, share_kept.array);
}

}  // namespace

void bind_engine(py::module_& module) {
  py::native_enum<MomentsRow>(module, "MomentsRow", "enum.Enum")
      .value("shift", MomentsRow::shift)
      .value("cancelled", MomentsRow::cancelled)
      .value("totals", MomentsRow::totals)
      .finalize();
  module.def("project", project);
  module.def("leave_out", leave_out);
  module.def("absorb", absorb_rows);
  module.def("absorb_one_row", absorb_one_row);
  module.def("scan", [](Array before, const py::tuple& given, double constant, double forget) {
    RowArguments arguments(given);
    arguments.rows.constant = constant;
    const Stack earlier = stack_of(before, 2);
    const Shape batch = arguments.batch(earlier);
    const Output out(batch, {arguments.rows.length(), earlier.rows, earlier.cols});
    run(item_count(batch) * arguments.rows.length() * earlier.size(),
        [&] { scan(earlier, arguments.rows, forget, batch, out.data); });
    return out.array;
  });
  module.def("merge", [](Array first, py::handle discount, Array second) {
    const Stack one = stack_of(first, 2), two = stack_of(second, 2);
    const Argument factor(discount, 0, "the discount");
    const Shape batch = broadcast(
        {{"this fit", one.batch}, {"the discount", factor.stack.batch}, {"the other", two.batch}});
    if (one.cols != two.cols)
      fail("one fit has ", one.cols - 1, " columns, but the other has ", two.cols - 1);
    const Output out(batch, {one.rows, one.cols});
    run(item_count(batch) * one.size(), [&] { merge(one, factor.stack, two, batch, out.data); });
    return out.array;
  });
  module.def("remove", [](Array whole, Array part) {
    const Stack one = stack_of(whole, 2), two = stack_of(part, 2);
    const Shape batch = broadcast({{"the fit", one.batch}, {"the rows", two.batch}});
    if (one.cols != two.cols)
      fail("the fit has ", one.cols - 1, " columns, but the data has ", two.cols - 1);
    const Output out(batch, {one.rows, one.cols});
    run(item_count(batch) * one.size(), [&] { remove(one, two, batch, out.data); });
    return out.array;
  });
  bind_posterior(module);
}

}  // namespace conjugant::bindings
