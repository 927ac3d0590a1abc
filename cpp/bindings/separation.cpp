// The separation of instantaneous mixtures.
#include "bindings/chains.hpp"
#include "conjugant/separation/cumulants.hpp"
#include "conjugant/separation/factors.hpp"
#include "conjugant/separation/gaussian.hpp"
#include "conjugant/separation/quick_fit.hpp"

namespace conjugant::bindings {
namespace {

void bind_priors(py::module_& module) {
  using Form = NoisePrior::Form;
  py::native_enum<Form>(module, "NoiseForm", "enum.Enum")
      .value("diagonal", Form::diagonal)
      .value("isotropic", Form::isotropic)
      .value("full", Form::full)
      .value("known", Form::known)
      .value("none", Form::none)
      .finalize();
  Record<NoisePrior>(module, "NoisePrior")
      .field("form", &NoisePrior::form)
      .field("df", &NoisePrior::df)
      .field("scale", &NoisePrior::scale);
  Record<LoadingPrior>(module, "LoadingPrior")
      .field("mean", &LoadingPrior::mean)
      .field("columns", &LoadingPrior::columns)
      .optional("dense", &LoadingPrior::dense)
      .optional("is_conjugate", &LoadingPrior::is_conjugate)
      .optional("mean_is_known", &LoadingPrior::mean_is_known)
      .optional("mixing_is_known", &LoadingPrior::mixing_is_known);
  py::class_<SourceFamily, py::smart_holder>(module, "SourceFamily");
  Record<SparseFamily, SourceFamily>(module, "SparseFamily")
      .field("rate_shape", &SparseFamily::rate_shape)
      .field("rate_rate", &SparseFamily::rate_rate)
      .field("log_shape_sd", &SparseFamily::log_shape_sd)
      .field("least_shape", &SparseFamily::least_shape);
  Record<MixtureFamily, SourceFamily>(module, "MixtureFamily")
      .field("components", &MixtureFamily::components)
      .field("concentration", &MixtureFamily::concentration)
      .field("mean_variance", &MixtureFamily::mean_variance)
      .field("shape", &MixtureFamily::shape)
      .field("scale", &MixtureFamily::scale);
}

void bind_tiled(py::module_& module) {
  using Slots = py::array_t<std::int64_t, py::array::c_style | py::array::forcecast>;
  py::class_<Tiling, py::smart_holder>(module, "Tiling")
      .def(py::init([](Index frame, const Slots& slots) {
        return Tiling{frame, slots.shape(1), {slots.data(), slots.data() + slots.size()}};
      }));
  Record<TiledModel>(module, "TiledModel")
      .field("tiling", &TiledModel::tiling)
      .field("family", &TiledModel::family)
      .field("loadings", &TiledModel::loadings)
      .field("noise", &TiledModel::noise)
      .optional("learns_sources", &TiledModel::learns_sources)
      .optional("finds_spread", &TiledModel::finds_spread)
      .optional("aligns", &TiledModel::aligns);
  Record<SeparationStart>(module, "SeparationStart")
      .field("loadings", &SeparationStart::loadings)
      .field("noise", &SeparationStart::noise)
      .optional("hyper", &SeparationStart::hyper)
      .optional("variances", &SeparationStart::variances)
      .optional("means", &SeparationStart::means);
  Record<SeparationResult>(module, "SeparationResult")
      .field("loadings", &SeparationResult::loadings)
      .field("noise", &SeparationResult::noise)
      .field("log_likelihood", &SeparationResult::log_likelihood)
      .field("sources", &SeparationResult::sources)
      .field("source_variances", &SeparationResult::source_variances)
      .field("hyper", &SeparationResult::hyper)
      .field("variances", &SeparationResult::variances);
  Record<PairErrors>(module, "PairErrors")
      .field("expected", &PairErrors::expected)
      .field("measured", &PairErrors::measured)
      .field("robust", &PairErrors::robust)
      .field("drift", &PairErrors::drift)
      .field("noise", &PairErrors::noise)
      .field("noise_variance", &PairErrors::noise_variance)
      .field("floors", &PairErrors::floors);
  Record<NoiseFreeFit>(module, "NoiseFreeFit")
      .field("unmixing", &NoiseFreeFit::unmixing)
      .optional("centres", &NoiseFreeFit::centres)
      .optional("hyper", &NoiseFreeFit::hyper)
      .optional("log_likelihood", &NoiseFreeFit::log_likelihood)
      .optional("errors", &NoiseFreeFit::errors)
      .optional("prominences", &NoiseFreeFit::prominences);

  module.def("run_separation", [](const MatrixXd& x, const TiledModel& model,
                                  const std::vector<SeparationStart>& starts, py::handle plan) {
    Run run(plan);
    return run(
        [&] { return sample_separation(SeparationProblem(x, model), starts, run.schedule); });
  });
  // One fit for each recording, model and start, on the threads.
  module.def(
      "fit_noise_free", [](const std::vector<MatrixXd>& xs, const std::vector<TiledModel>& models,
                           std::vector<NoiseFreeFit> fits, Index steps) {
        const LongCall call;
        parallel_for(std::ssize(fits), [&](Index i) {
          fits[i] = fit_noise_free(SeparationProblem(xs.at(i), models.at(i)), fits[i], steps);
        });
        return fits;
      });
  module.def("most_non_gaussian", [](const MatrixXd& white) {
    const LongCall call;
    return most_non_gaussian(white);
  });
  Record<FactorFit>(module, "FactorFit")
      .field("noise", &FactorFit::noise)
      .field("filters", &FactorFit::filters)
      .field("misfit", &FactorFit::misfit);
  module.def("fit_factors", [](const MatrixXd& covariance, Index factors, const VectorXd& start) {
    const LongCall call;
    return fit_factors(covariance, factors, start);
  });
  module.def("cosine_transform", [](MatrixXd x, Index frame, bool inverse) {
    const Basis basis(x.rows(), frame);
    for (Index c = 0; c < x.cols(); ++c)
      inverse ? basis.synthesise(&x(0, c)) : basis.analyse(&x(0, c));
    return x;
  });
}

// (loadings, noise, source_cov, change)
py::tuple run_rowe(const GaussianProblem& problem, GaussianMethod method, py::handle plan) {
  Run run(plan);
  const Shape draws{run.schedule.chains, run.schedule.draws};
  const Index p = problem.loadings.mean.rows(), m = problem.loadings.mean.cols() - 1;
  const Output loadings(draws, {p, m + 1}), noise(draws, {p, p}), source_cov(draws, {m, m}),
      change({run.schedule.chains});
  run([&] {
    run_gaussian(problem, method, run.schedule,
                 {loadings.data, noise.data, source_cov.data, change.data});
  });
  return py::make_tuple(loadings.array, noise.array, source_cov.array, change.array);
}

void bind_gaussian(py::module_& module) {
  py::native_enum<GaussianMethod>(module, "GaussianMethod", "enum.Enum")
      .value("gibbs", GaussianMethod::gibbs)
      .value("conditional_modes", GaussianMethod::conditional_modes)
      .value("marginal_mode", GaussianMethod::marginal_mode)
      .finalize();
  Record<GaussianProblem>(module, "GaussianProblem")
      .field("count", &GaussianProblem::count)
      .field("rows", &GaussianProblem::rows)
      .field("loadings", &GaussianProblem::loadings)
      .field("noise", &GaussianProblem::noise)
      .field("source_cov", &GaussianProblem::source_cov)
      .field("start_loadings", &GaussianProblem::start_loadings)
      .field("start_noise", &GaussianProblem::start_noise)
      .field("start_source_cov", &GaussianProblem::start_source_cov);
  module.def("run_gaussian", run_rowe);
}

}  // namespace

void bind_separation(py::module_& module) {
  bind_priors(module);
  bind_tiled(module);
  bind_gaussian(module);
}

}  // namespace conjugant::bindings
