// The samplers of the Normal models. Problems arrive as objects whose attributes match the structs.
#include "bindings/chains.hpp"

#include "conjugant/models/matrix_chain.hpp"
#include "conjugant/models/regression_chain.hpp"
#include "conjugant/models/screen.hpp"

namespace conjugant::bindings {
namespace {

// Views of the attributes of a Python object, which must be C-contiguous float64 arrays.
struct Fields {
  py::handle owner;

  bool has(const char* name) const { return !owner.attr(name).is_none(); }
  Stack stack(const char* name, int event_ndim) const {
    return stack_of(py::array(owner.attr(name)), event_ndim, name);
  }
  Matrix<const double> matrix(const char* name) const {
    const Stack s = stack(name, 2);
    return {reinterpret_cast<const double*>(s.data), s.rows, s.cols, s.cols, 1};
  }
  template <class Record>
  std::span<const Record> records(const char* name) const {
    const auto rows = matrix(name);
    return {reinterpret_cast<const Record*>(rows.data), std::size_t(rows.rows)};
  }
};

RegressionProblem regression_problem(const Fields& f) {
  RegressionProblem problem{f.stack("grams", 2),
                            f.records<PieceWeight>("weights"),
                            std::nullopt,
                            f.stack("centre", 2),
                            f.stack("basis", 2),
                            f.stack("prior_pull", 2),
                            f.stack("prior_precision", 2),
                            f.stack("scale", 2),
                            f.stack("df", 0),
                            f.owner.attr("mode_offset").cast<double>(),
                            f.owner.attr("cov_is_known").cast<bool>(),
                            f.stack("start_cov", 2),
                            f.stack("start_rho", 0),
                            std::nullopt};
  if (f.has("rho")) problem.rho = f.records<CorrelationPrior>("rho")[0];
  if (f.has("links"))
    problem.missing = {f.matrix("is_missing"), f.matrix("pulls"),
                       f.records<MissingResponses::Link>("links")};
  return problem;
}

// (coef, cov, rho, missing, trace). With a trace length, it finds modes.
py::tuple run_regression(py::handle fields, py::handle batch_shape, py::handle plan,
                         Index trace_length) {
  const RegressionProblem problem = regression_problem({fields});
  Run run(plan);
  const Shape batch = shape_of(batch_shape);
  Shape draws = batch, starts = batch;
  draws.insert(draws.begin(), {run.schedule.chains, run.schedule.draws});
  starts.insert(starts.begin(), run.schedule.chains);
  const Index k = problem.centre.rows, p = problem.centre.cols;
  const auto mask = problem.missing ? problem.missing->is_missing : Matrix<const double>();
  const Output coef(draws, {k, p}), cov(draws, {p, p}), rho(draws),
      missing(draws, {std::count(mask.data, mask.data + mask.size(), 1.0)}),
      trace(starts, {trace_length});
  const RegressionDraws out{coef.data, cov.data, rho.data, missing.data};
  run([&] {
    if (trace_length == 0) sample_regression(problem, batch, run.schedule, out);
    else maximise_regression(problem, batch, run.schedule, out, trace.data, trace_length);
  });
  return py::make_tuple(coef.array, cov.array, rho.array, missing.array, trace.array);
}

MatrixSide matrix_side(py::handle side) {
  return {MatrixSide::Prior(side.attr("prior").cast<int>()), side.attr("df").cast<double>(),
          to_eigen(side.attr("scale")), to_eigen(side.attr("start"))};
}

// (mean, row_cov, col_cov, trace). For the mode it uses the first spread, and the warm-up as its
// limit.
py::tuple run_matrix_normal(py::handle f, const Doubles& spreads, py::handle plan, bool find_mode) {
  MatrixProblem problem{f.attr("count").cast<double>(),
                        to_eigen(f.attr("average")),
                        {},
                        matrix_side(f.attr("rows")),
                        matrix_side(f.attr("cols")),
                        MatrixProblem::Prior(f.attr("mean_prior").cast<int>()),
                        to_eigen(f.attr("prior_mean")),
                        to_eigen(f.attr("row_root")),
                        to_eigen(f.attr("col_root")),
                        to_eigen(f.attr("precision"))};
  for (const py::handle deviation : f.attr("deviations"))
    problem.deviations.push_back(to_eigen(deviation));
  Run run(plan);
  const Shape draws{run.schedule.chains, run.schedule.draws};
  const Index n = problem.average.rows(), p = problem.average.cols();
  const Output mean(draws, {n, p}), rows(draws, {n, n}), cols(draws, {p, p});
  const MatrixDraws out{mean.data, rows.data, cols.data};
  std::vector<double> trace;
  run([&] {
    if (find_mode)
      trace = maximise_matrix_normal(problem, *spreads.data(), run.schedule.warmup, out);
    else sample_matrix_normal(problem, spreads.data(), run.schedule, out);
  });
  return py::make_tuple(mean.array, rows.array, cols.array,
                        Doubles(std::ssize(trace), trace.data()));
}

}  // namespace

void bind_chains(py::module_& module) {
  module.def("run_regression", run_regression);
  module.def("run_matrix_normal", run_matrix_normal);
  module.def("screen_chains", [](const Doubles& values) {
    const Output concern({values.shape(2)});
    run(values.size(), [&] {
      screen_chains(values.data(), values.shape(0), values.shape(1), values.shape(2), concern.data);
    });
    return concern.array;
  });
}

}  // namespace conjugant::bindings
