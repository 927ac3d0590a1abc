// Source separation. Problems arrive as objects whose attributes match the structs.
#include <deque>

#include "bindings/chains.hpp"
#include "conjugant/separation/gaussian.hpp"
#include "conjugant/separation/noise_free.hpp"

namespace conjugant::bindings {
namespace {

using Slots = py::array_t<std::int64_t, py::array::c_style | py::array::forcecast>;

py::object to_numpy(MatrixXd a) {
  const Output out({a.rows(), a.cols()});
  copy(view_of(a), Matrix<double>{out.data, a.rows(), a.cols(), a.cols(), 1});
  return out.array;
}

py::object to_numpy(const std::vector<double>& values) {
  return Doubles(std::ssize(values), values.data());
}

LoadingPrior loading_prior(py::handle f) {
  return {to_eigen(f.attr("mean")),
          to_eigen(f.attr("columns")),
          to_eigen(f.attr("dense")),
          f.attr("is_conjugate").cast<bool>(),
          f.attr("mean_is_known").cast<bool>(),
          f.attr("mixing_is_known").cast<bool>()};
}

NoisePrior noise_prior(py::handle f) {
  return {NoisePrior::Form(f.attr("form").cast<int>()), to_eigen(f.attr("df")),
          to_eigen(f.attr("scale"))};
}

// The problem, with what it refers to. Its transforms wait for `prepare`, which needs no GIL.
class Recording {
 public:
  explicit Recording(py::handle f)
      : slots_(f.attr("slots").cast<Slots>()),
        x_(to_eigen(f.attr("x"))),
        frame_(f.attr("frame").cast<Index>()),
        size_(slots_.shape(1)),
        settings_(to_eigen(f.attr("settings"))),
        loadings_(loading_prior(f.attr("loadings"))),
        noise_(noise_prior(f.attr("noise"))),
        flags_{f.attr("learns_sources").cast<bool>(), f.attr("finds_spread").cast<bool>(),
               f.attr("aligns").cast<bool>()} {}

  SeparationProblem prepare() {
    const Tiles& tiles =
        tiles_.emplace(x_.rows(), frame_, std::span(slots_.data(), slots_.size()), size_);
    const VectorXd& s = settings_;
    SeparationProblem problem{tiles,     {},        tiles.analyse(x_), loadings_.mean.cols() - 1,
                              {},        {},        loadings_,         noise_,
                              flags_[0], flags_[1], flags_[2]};
    problem.x = std::move(x_);
    if (s.size() == 4) problem.sparse = {s[0], s[1], s[2], s[3]};
    else problem.mixture = {s[0], s[1], s[2], s[3], s[4]};
    return problem;
  }

 private:
  const Slots slots_;
  MatrixXd x_;
  const Index frame_, size_;
  const VectorXd settings_;
  const LoadingPrior loadings_;
  const NoisePrior noise_;
  const bool flags_[3];
  std::optional<Tiles> tiles_;
};

py::list run_separation(py::handle fields, const py::list& given, py::handle plan) {
  Recording recording(fields);
  std::vector<SeparationStart> starts;
  for (const py::handle f : given)
    starts.push_back({to_eigen(f.attr("loadings")), to_eigen(f.attr("noise")),
                      to_eigen(f.attr("hyper")), to_eigen(f.attr("variances")),
                      to_eigen(f.attr("means"))});
  Run run(plan);
  std::vector<SeparationResult> results;
  run([&] { results = sample_separation(recording.prepare(), starts, run.schedule); });
  py::list chains;
  for (SeparationResult& r : results)
    chains.append(py::make_tuple(to_numpy(r.loadings), to_numpy(r.noise),
                                 to_numpy(r.log_likelihood), to_numpy(std::move(r.sources)),
                                 to_numpy(std::move(r.source_variances)), to_numpy(r.hyper),
                                 to_numpy(r.variances)));
  return chains;
}

// One fit for each pair of a problem and a rotation, on the threads.
py::list fit_each(const py::list& problems, const py::list& rotations, Index iterations) {
  std::deque<Recording> recordings;
  std::vector<MatrixXd> starts;
  for (const py::handle f : problems) recordings.emplace_back(f);
  for (const py::handle rotation : rotations) starts.push_back(to_eigen(rotation));
  std::vector<NoiseFreeFit> fits(starts.size());
  {
    const LongCall call;
    parallel_for(std::ssize(fits), [&](Index i) {
      const SeparationProblem problem = recordings.at(i).prepare();
      fits[i] = fit_noise_free(problem, starts[i], iterations, !problem.sparse);
    });
  }
  py::list result;
  for (const NoiseFreeFit& f : fits)
    result.append(py::make_tuple(to_numpy(f.loadings), to_numpy(f.log_densities),
                                 to_numpy(f.information), f.noise_statistic));
  return result;
}

py::tuple run_rowe(py::handle f, int method, py::handle plan) {
  GaussianProblem problem{f.attr("count").cast<double>(),    to_eigen(f.attr("rows")),
                          loading_prior(f.attr("loadings")), noise_prior(f.attr("noise")),
                          noise_prior(f.attr("source_cov")), {},
                          to_eigen(f.attr("start_noise")),   to_eigen(f.attr("start_source_cov"))};
  for (const py::handle start : f.attr("start_loadings"))
    problem.start_loadings.push_back(to_eigen(start));
  Run run(plan);
  const Shape draws{run.schedule.chains, run.schedule.draws};
  const Index p = problem.loadings.mean.rows(), m = problem.loadings.mean.cols() - 1;
  const Output loadings(draws, {p, m + 1}), noise(draws, {p, p}), source_cov(draws, {m, m}),
      change({run.schedule.chains});
  run([&] {
    run_gaussian(problem, GaussianMethod(method), run.schedule,
                 {loadings.data, noise.data, source_cov.data, change.data});
  });
  return py::make_tuple(loadings.array, noise.array, source_cov.array, change.array);
}

}  // namespace

void bind_separation(py::module_& module) {
  module.def("run_separation", run_separation);
  module.def("fit_noise_free", fit_each);
  module.def("run_gaussian", run_rowe);
  module.def("cosine_transform", [](py::handle series, Index frame, bool inverse) {
    MatrixXd x = to_eigen(series);
    const Basis basis(x.rows(), frame);
    for (Index c = 0; c < x.cols(); ++c)
      inverse ? basis.synthesise(&x(0, c)) : basis.analyse(&x(0, c));
    return to_numpy(x);
  });
}

}  // namespace conjugant::bindings
