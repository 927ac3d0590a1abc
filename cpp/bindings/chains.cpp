// The samplers of the Normal models.
#include "bindings/chains.hpp"

#include "conjugant/models/matrix_chain.hpp"
#include "conjugant/models/regression_chain.hpp"
#include "conjugant/sampling/screen.hpp"

namespace conjugant::bindings {
namespace {

Matrix<const double> matrix_of(const Doubles& array) {
  return {array.data(), array.shape(0), array.shape(1), array.shape(1), 1};
}

// The rows of a table, as structs of doubles.
template <class Row>
std::span<const Row> rows_of(const Doubles& table) {
  if (table.shape(1) * sizeof(double) != sizeof(Row)) throw py::value_error("a table is misshapen");
  return {reinterpret_cast<const Row*>(table.data()), std::size_t(table.shape(0))};
}

// These two own the arrays of which the core's structs are views.
struct MissingArrays {
  Doubles is_missing, pulls, links;
};

struct RegressionArrays {
  py::array grams, centre, basis, prior_pull, prior_precision, scale, df, start_cov, start_rho;
  Doubles weights;
  double mode_offset;
  bool cov_is_known;
  std::optional<BetaPrior> rho;
  std::optional<MissingArrays> missing;

  RegressionProblem view() const {
    RegressionProblem problem{stack_of(grams, 2),
                              rows_of<PieceWeight>(weights),
                              rho,
                              stack_of(centre, 2),
                              stack_of(basis, 2),
                              {stack_of(prior_pull, 2), stack_of(prior_precision, 2)},
                              stack_of(scale, 2),
                              stack_of(df, 0),
                              mode_offset,
                              cov_is_known,
                              stack_of(start_cov, 2),
                              stack_of(start_rho, 0),
                              std::nullopt};
    if (missing)
      problem.missing = {matrix_of(missing->is_missing), matrix_of(missing->pulls),
                         rows_of<MissingResponses::Link>(missing->links)};
    return problem;
  }
};

Shape after(Shape leading, const Shape& batch) {
  leading.insert(leading.end(), batch.begin(), batch.end());
  return leading;
}

// (coef, cov, rho, missing, trace). With a trace length, it finds modes.
py::tuple run_regression(const RegressionArrays& arrays, const Shape& batch, py::handle plan,
                         Index trace_length) {
  const RegressionProblem problem = arrays.view();
  Run run(plan);
  const Shape draws = after({run.schedule.chains, run.schedule.draws}, batch);
  const Index k = problem.centre.rows, p = problem.centre.cols;
  const Output coef(draws, {k, p}), cov(draws, {p, p}), rho(draws),
      missing(draws, {problem.missing ? problem.missing->count() : 0}),
      trace(after({run.schedule.chains}, batch), {trace_length});
  const RegressionDraws out{coef.data, cov.data, rho.data, missing.data};
  run([&] {
    if (trace_length == 0) sample_regression(problem, batch, run.schedule, out);
    else maximise_regression(problem, batch, run.schedule, out, trace.data, trace_length);
  });
  return py::make_tuple(coef.array, cov.array, rho.array, missing.array, trace.array);
}

// (mean, row_cov, col_cov, missing, trace), likewise, for a problem for each item of the batch.
py::tuple run_matrix_normal(const std::vector<MatrixProblem>& problems, const Shape& batch,
                            const Doubles& spreads, py::handle plan, Index trace_length) {
  Run run(plan);
  const Shape leading{run.schedule.chains, run.schedule.draws}, draws = after(leading, batch);
  const Index n = problems.at(0).average.rows(), p = problems[0].average.cols();
  Index missing_count = 0;
  for (const MatrixProblem& problem : problems) missing_count += problem.missing_count();
  const Index height = problems[0].rows.recorded_size(), width = problems[0].cols.recorded_size();
  const Output mean(draws, {n, p}), rows(draws, {height, height}), cols(draws, {width, width}),
      missing(leading, {missing_count}), trace(after({run.schedule.chains}, batch), {trace_length});
  const MatrixDraws out{mean.data, rows.data, cols.data, missing.data};
  run([&] {
    if (trace_length == 0) sample_matrix_normal(problems, spreads.data(), run.schedule, out);
    else
      maximise_matrix_normal(problems, spreads.data(), run.schedule, out, trace.data, trace_length);
  });
  return py::make_tuple(mean.array, rows.array, cols.array, missing.array, trace.array);
}

void bind_regression(py::module_& module) {
  Record<BetaPrior>(module, "BetaPrior")
      .field("a", &BetaPrior::a)
      .field("b", &BetaPrior::b)
      .field("low", &BetaPrior::low)
      .field("high", &BetaPrior::high);
  Record<MissingArrays>(module, "MissingResponses")
      .field("is_missing", &MissingArrays::is_missing)
      .field("pulls", &MissingArrays::pulls)
      .field("links", &MissingArrays::links);
  using Problem = RegressionArrays;
  Record<Problem>(module, "RegressionProblem")
      .field("grams", &Problem::grams)
      .field("weights", &Problem::weights)
      .field("rho", &Problem::rho)
      .field("centre", &Problem::centre)
      .field("basis", &Problem::basis)
      .field("prior_pull", &Problem::prior_pull)
      .field("prior_precision", &Problem::prior_precision)
      .field("scale", &Problem::scale)
      .field("df", &Problem::df)
      .field("mode_offset", &Problem::mode_offset)
      .field("cov_is_known", &Problem::cov_is_known)
      .field("start_cov", &Problem::start_cov)
      .field("start_rho", &Problem::start_rho)
      .field("missing", &Problem::missing);
  module.def("run_regression", run_regression);
}

void bind_matrix_normal(py::module_& module) {
  using Kind = MatrixMean::Kind;
  py::native_enum<Kind>(module, "MeanKind", "enum.Enum")
      .value("known", Kind::known)
      .value("flat", Kind::flat)
      .value("kronecker", Kind::kronecker)
      .value("dense", Kind::dense)
      .finalize();
  Record<MatrixMean>(module, "MatrixMean")
      .field("kind", &MatrixMean::kind)
      .field("centre", &MatrixMean::centre)
      .optional("row_root", &MatrixMean::row_root)
      .optional("col_root", &MatrixMean::col_root)
      .optional("precision", &MatrixMean::precision);
  Record<MatrixSide>(module, "MatrixSide")
      .field("name", &MatrixSide::name)
      .field("kind", &MatrixSide::kind)
      .field("df", &MatrixSide::df)
      .field("scale", &MatrixSide::scale)
      .field("start", &MatrixSide::start);
  Record<IncompleteMatrix>(module, "IncompleteMatrix")
      .field("guess", &IncompleteMatrix::guess)
      .field("is_missing", &IncompleteMatrix::is_missing);
  Record<MatrixProblem>(module, "MatrixProblem")
      .field("count", &MatrixProblem::count)
      .field("average", &MatrixProblem::average)
      .field("deviations", &MatrixProblem::deviations)
      .field("incomplete", &MatrixProblem::incomplete)
      .field("mean", &MatrixProblem::mean)
      .field("rows", &MatrixProblem::rows)
      .field("cols", &MatrixProblem::cols);
  module.def("run_matrix_normal", run_matrix_normal);
}

}  // namespace

void bind_chains(py::module_& module) {
  bind_regression(module);
  bind_matrix_normal(module);
  module.def("screen_chains", [](const Doubles& values) {
    const Output concern({values.shape(2)});
    run(values.size(), [&] {
      screen_chains(values.data(), values.shape(0), values.shape(1), values.shape(2), concern.data);
    });
    return concern.array;
  });
}

}  // namespace conjugant::bindings
