#include "conjugant/models/regression_chain.hpp"

#include "conjugant/sampling/climb.hpp"
#include "conjugant/sampling/covariance.hpp"
#include "conjugant/sampling/recorder.hpp"

namespace conjugant {
namespace {

// One chain in each lane. The group's batch is (chains, *data sets).
template <class T>
class Chain : public SweepOfBlocks<Chain<T>> {
 public:
  Chain(Group<T>& group, const RegressionProblem& problem, const Schedule& schedule,
        const RegressionDraws& out)
      : group_(group),
        problem_(problem),
        schedule_(schedule),
        out_(out),
        data_(group, problem.grams, problem.weights, problem.centre.rows, problem.centre.cols),
        coef_(group, problem.theta),
        cov_(group.arena, data_.p),
        centre_(group, problem.centre),
        basis_(group, problem.basis),
        scale_(group, problem.scale),
        start_cov_(group, problem.start_cov),
        df_(group, problem.df),
        start_rho_(group, problem.start_rho),
        work_(group.matrix(data_.k, data_.p)),
        square_(group.matrix(data_.p, data_.p)) {
    if (problem.rho) rho_.emplace(*problem.rho);
    if (problem.missing) imputer_.emplace(group, *problem.missing, data_);
    if (imputer_) this->blocks = {&Chain::update_coef, &Chain::impute, &Chain::update_noise};
    else this->blocks = {&Chain::update_coef, &Chain::update_noise};
  }

  void start(bool is_random) {
    if (is_random) stream_.emplace(schedule_.key, group_.first);
    recorder_ = {schedule_, item_count(group_.batch) / schedule_.chains, group_.first,
                 group_.count};
    for (const Input<T>* input : {&data_.grams, &centre_, &basis_, &scale_}) input->load();
    coef_.start();
    copy(start_cov_.load(), cov_.scatter.lower);
    cov_.set(1.0);
    if (rho_) rho_->start(start_rho_.load());
    if (imputer_) imputer_->start();
    data_.set_weights(rho_ ? rho_->value() : T(0.0));
    data_.weigh_design();
  }

  T log_posterior() {
    data_.find_scatters(coef_.theta);
    write_scatter(square_);
    const T total =
        coef_.log_prior() -
        0.5 * (cov_.trace_with(square_) + (df_.load() + problem_.mode_offset) * cov_.log_det());
    if (!rho_) return total;
    return total + rho_->log_prior() - 0.5 * double(data_.p) * data_.log_det(rho_->value());
  }

  void write_signature(T* out) const {
    cov_.write_signature(out);
    out[data_.p] = rho_ ? rho_->signature() : T(1.0);
  }

  void record(Index draw) {
    copy(centre_.values, work_);
    multiply(basis_.values, coef_.theta, work_, true);
    recorder_.write(draw, work_.data, work_.size(), out_.coef);
    cov_.write_covariance(square_);
    recorder_.write(draw, square_.data, square_.size(), out_.cov);
    if (rho_) {
      const T rho = rho_->value();
      recorder_.write(draw, &rho, 1, out_.rho);
    }
    if (imputer_) {
      const Matrix<T>& moves = imputer_->moves();
      recorder_.write(draw, moves.data, moves.size(), out_.missing);
    }
  }

 private:
  void update_coef() {
    if (rho_ || imputer_) data_.weigh_design();
    coef_.update(stream_, data_.design, cov_.precision);
  }

  void impute() { imputer_->update(*stream_, coef_.theta, cov_.precision); }

  // ρ with Σ integrated or maximised out, since the two are strongly dependent; then Σ.
  void update_noise() {
    data_.find_scatters(coef_.theta);
    if (rho_) {
      rho_->update(stream_, this->is_tuning, [&](const T& rho) { return log_likelihood(rho); });
      data_.set_weights(rho_->value());
    }
    if (problem_.cov_is_known) return;
    write_scatter(cov_.scatter.lower);
    cov_.update(stream_, df_.load(), problem_.mode_offset);
  }

  T log_likelihood(const T& rho) {
    data_.set_weights(rho);
    write_scatter(cov_.scatter.lower);
    const T of_rows = double(data_.p) * data_.log_det(rho);
    if (problem_.cov_is_known) return -0.5 * (of_rows + cov_.trace_with(cov_.scatter.lower));
    cov_.scatter.factor();
    const T power = df_.load() + (stream_ ? 0 : problem_.mode_offset);
    return -0.5 * (of_rows + power * cov_.scatter.log_det());
  }

  // out ← the prior's scale + E'Φ⁻¹E.
  void write_scatter(const Matrix<T>& out) const {
    copy(scale_.values, out);
    data_.add_scatter(out);
  }

  Group<T>& group_;
  const RegressionProblem& problem_;
  const Schedule& schedule_;
  const RegressionDraws& out_;
  const CrossProducts<T> data_;
  Coefficients<T> coef_;
  CovarianceState<T> cov_;
  std::optional<ScalarWalk<T>> rho_;
  std::optional<Imputer<T>> imputer_;
  const Input<T> centre_, basis_, scale_, start_cov_;
  ScalarParameter<T> df_, start_rho_;
  const Matrix<T> work_, square_;
  MaybeStream<T> stream_;
  Recorder recorder_;
};

Cost sweep_cost(const RegressionProblem& problem) {
  const Index imputed =
      problem.missing ? problem.missing->pulls.size() + std::ssize(problem.missing->links) : 0;
  const Index block = problem.theta.precision.cols, p = problem.centre.cols;
  return {2 * (problem.grams.size() + problem.theta.precision.size()),
          2000.0 + double((problem.grams.size() + imputed) * p +
                          problem.theta.precision.size() * block / 3)};
}

template <class Kernel>
void for_each_chain(const RegressionProblem& problem, Shape batch, const Schedule& schedule,
                    Index sweeps, const Kernel& kernel) {
  const Cost cost = sweep_cost(problem);
  batch.insert(batch.begin(), schedule.chains);
  for_each_narrow_group(batch, {cost.values, cost.operations * double(sweeps)}, kernel);
}

}  // namespace

void sample_regression(const RegressionProblem& problem, const Shape& batch,
                       const Schedule& schedule, const RegressionDraws& out) {
  for_each_chain(problem, batch, schedule, schedule.sweeps(), [&]<class T>(Group<T>& group) {
    Chain<T> chain(group, problem, schedule, out);
    while (group.next()) {
      chain.start(true);
      run_chains(chain, schedule, group.count, sweep_cost(problem).operations);
    }
  });
}

void maximise_regression(const RegressionProblem& problem, const Shape& batch,
                         const Schedule& schedule, const RegressionDraws& out, double* trace,
                         Index trace_length) {
  for_each_chain(problem, batch, schedule, 50, [&]<class T>(Group<T>& group) {
    Chain<T> chain(group, problem, schedule, out);
    const Matrix<T> heights = group.matrix(trace_length),
                    signatures = group.zeros(2, problem.centre.cols + 1);
    while (group.next()) {
      chain.start(false);
      climb(chain, schedule.warmup, signatures, heights);
      group.store(heights, trace);
      chain.record(0);
    }
  });
}

}  // namespace conjugant
