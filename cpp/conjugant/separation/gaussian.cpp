#include "conjugant/separation/gaussian.hpp"

#include <utility>

#include "conjugant/runtime/groups.hpp"

namespace conjugant {
namespace {

using Form = NoisePrior::Form;
using T = Lane;  // one chain in each lane

class Chain {
 public:
  Chain(Group<T>& group, const GaussianProblem& problem, GaussianMethod method,
        const Schedule& schedule, const GaussianDraws& out)
      : group_(group),
        problem_(problem),
        prior_(problem.loadings),
        method_(method),
        schedule_(schedule),
        out_(out),
        p_(prior_.mean.rows()),
        m_(prior_.mean.cols() - 1),
        given_(problem.rows.cols()),
        width_(given_ + m_),
        first_(prior_.mean_is_known),
        free_((prior_.mixing_is_known ? 1 : m_ + 1) - first_),
        by_sensor_(!prior_.dense.size() && !prior_.is_conjugate &&
                   problem.noise.form <= Form::isotropic),
        block_(by_sensor_ ? free_ : free_ * p_),
        noise_(group.arena, p_),
        source_cov_(group.arena, m_),
        loadings_(group.matrix(p_, m_ + 1)),
        z_(group.zeros(m_ + 1, width_)),
        x_(group.zeros(p_, width_)),
        expected_(group.zeros(m_, width_)),
        residuals_(group.matrix(std::max(p_, m_), width_)),
        weighted_(group.matrix(m_, p_)),
        zz_(group.zeros(m_ + 1, m_ + 1)),
        pulls_(group.matrix(p_, m_ + 1)),
        vector_(group.matrix(p_ * (m_ + 1))),
        normals_(group.zeros(std::max(p_ * (m_ + 1), m_ * width_))),
        bartlett_(group.matrix(m_, m_)),
        posterior_(group.arena, group.matrix(m_, m_)),
        system_(group.arena, group.matrix(block_, block_)) {
    for (Index r = 0; r < given_; ++r) {
      z_(0, r) = problem.rows(0, r);
      for (Index k = 0; k < m_; ++k) expected_(k, r) = problem.rows(1 + k, r);
      for (Index i = 0; i < p_; ++i) x_(i, r) = problem.rows(1 + m_ + i, r);
    }
  }

  void start() {
    if (method_ == GaussianMethod::gibbs) stream_.emplace(schedule_.key, group_.first);
    for (Index chain = 0; chain < lane_count<T>; ++chain) {
      const MatrixXd& start =
          problem_.start_loadings[group_.first + std::min(chain, group_.count - 1)];
      for_each_entry(loadings_,
                     [&](Index i, Index j) { lanes(loadings_(i, j))[chain] = start(i, j); });
    }
    for (const auto& [state, value] :
         {std::pair{&noise_, &problem_.start_noise}, {&source_cov_, &problem_.start_source_cov}}) {
      for_each_entry(state->scatter.lower,
                     [&](Index i, Index j) { state->scatter.lower(i, j) = (*value)(i, j); });
      state->set(1.0);
    }
  }

  void sweep(bool) {
    update_sources();
    if (free_ > 0) update_loadings();
    if (problem_.noise.form != Form::known) update_noise();
    if (problem_.source_cov.form == Form::known) return;
    const Matrix<T> gaps = residuals_.block(0, 0, m_, width_);
    for_each_entry(gaps, [&](Index k, Index r) { gaps(k, r) = z_(k + 1, r) - expected_(k, r); });
    gram(gaps, source_cov_.scatter.lower);
    problem_.source_cov.update(source_cov_, problem_.count, stream_);
  }

  // The change since the last call.
  T change() {
    if (!last_.data) last_ = group_.zeros(p_, m_ + 2);
    T total = 0.0;
    for_each_entry(last_, [&](Index i, Index j) {
      const T now = j <= m_ ? loadings_(i, j) : log(noise_.precision(i, i));
      total = max(total, abs<T>(now - std::exchange(last_(i, j), now)));
    });
    return total;
  }

  void record(Index draw) {
    const auto write = [&](const Matrix<T>& values, double* to) {
      for (Index i = 0; i < group_.count; ++i)
        for (Index e = 0; e < values.size(); ++e)
          to[((group_.first + i) * schedule_.draws + draw) * values.size() + e] =
              lanes(values[e])[i];
    };
    write(loadings_, out_.loadings);
    noise_.write_covariance(noise_.scatter.lower);
    write(noise_.scatter.lower, out_.noise);
    source_cov_.write_covariance(bartlett_);
    write(bartlett_, out_.source_cov);
  }

 private:
  // X less the first `end` columns of C times their regressors.
  void find_residuals(Index end) const {
    for_each_entry(x_, [&](Index i, Index r) CONJUGANT_LAMBDA {
      T value = x_(i, r);
      for (Index j = 0; j < end; ++j) value -= loadings_(i, j) * z_(j, r);
      residuals_(i, r) = value;
    });
  }

  // S = its conditional mean + E L⁻¹, with L L' its precision. Of the n × m standard normal E, the
  // part within the span of the data is again normal, and the rest has a Wishart scatter.
  void update_sources() {
    const Matrix<T> mixing = loadings_.block(0, 1, p_, m_), s = z_.block(1, 0, m_, width_);
    multiply(mixing.transposed(), noise_.precision, weighted_);
    copy(source_cov_.precision, posterior_.lower);
    multiply(weighted_, mixing, posterior_.lower, true);
    posterior_.factor();
    find_residuals(1);
    multiply(source_cov_.precision, expected_, s);
    multiply(weighted_, residuals_.block(0, 0, p_, width_), s, true);
    solve_lower(posterior_.triangle(), s);
    if (stream_) {
      stream_->fill_normal(normals_.data, m_ * given_);
      for_each_entry(s.block(0, 0, m_, given_), [&](Index k, Index r) CONJUGANT_LAMBDA {
        s(k, r) += normals_[k * given_ + r];
      });
      draw_bartlett(*stream_, T(problem_.count - double(given_ + m_ - 1)), Bartlett::b_bt,
                    bartlett_);
      copy(bartlett_, s.block(0, given_, m_, m_));
    } else if (method_ == GaussianMethod::marginal_mode) {
      for (Index k = 0; k < m_; ++k) s(k, given_ + k) = std::sqrt(problem_.count);
    }
    for (Index r = 0; r < width_; ++r) {
      for (Index k = 0; k < m_; ++k) vector_[k] = s(k, r);
      posterior_.solve_transposed(vector_.data);
      for (Index k = 0; k < m_; ++k) s(k, r) = vector_[k];
    }
  }

  T prior_precision(Index j, Index i, Index other_j, Index other_i) const {
    if (prior_.dense.size()) return prior_.dense(j * p_ + i, other_j * p_ + other_i);
    return prior_.columns(j, other_j) *
           (prior_.is_conjugate ? noise_.precision(i, other_i) : T(double(i == other_i)));
  }

  // The regression of X on (1, S), for the change in the unknown columns.
  void update_loadings() {
    gram(z_, zz_);
    mirror_lower(zz_);
    find_residuals(m_ + 1);
    multiply(residuals_.block(0, 0, p_, width_), z_.transposed(), pulls_);
    if (stream_) stream_->fill_normal(normals_.data, p_ * free_);
    const Index sensors = by_sensor_ ? 1 : p_;
    for (Index top = 0; top < p_; top += sensors) {
      for (Index a = 0; a < block_; ++a) {
        const Index i = top + a / free_, j = first_ + a % free_;
        vector_[a] = 0.0;
        for (Index other_i = top; other_i < top + sensors; ++other_i) {
          vector_[a] += noise_.precision(i, other_i) * pulls_(other_i, j);
          for (Index other_j = 0; other_j <= m_; ++other_j) {
            const T precision = prior_precision(j, i, other_j, other_i);
            vector_[a] += precision * (prior_.mean(other_i, other_j) - loadings_(other_i, other_j));
            if (other_j >= first_ && other_j < first_ + free_)
              system_.lower(a, (other_i - top) * free_ + other_j - first_) =
                  precision + noise_.precision(i, other_i) * zz_(j, other_j);
          }
        }
      }
      normal_conditional(system_, vector_.data, &normals_[top * free_]);
      for (Index a = 0; a < block_; ++a)
        loadings_(top + a / free_, first_ + a % free_) += vector_[a];
    }
  }

  void update_noise() {
    const Matrix<T>& scatter = noise_.scatter.lower;
    find_residuals(m_ + 1);
    if (problem_.noise.form == Form::full) gram(residuals_.block(0, 0, p_, width_), scatter);
    else
      for (Index i = 0; i < p_; ++i)
        scatter(i, i) = dot(&residuals_(i, 0), &residuals_(i, 0), width_);
    if (prior_.is_conjugate) {
      for_each_entry(pulls_,
                     [&](Index i, Index j) { pulls_(i, j) = loadings_(i, j) - prior_.mean(i, j); });
      for_each_entry(scatter, [&](Index a, Index b) {
        for_each_entry(zz_, [&](Index j, Index l) {
          scatter(a, b) += pulls_(a, j) * prior_.columns(j, l) * pulls_(b, l);
        });
      });
    }
    problem_.noise.update(noise_, problem_.count + (prior_.is_conjugate ? double(m_ + 1) : 0),
                          stream_);
  }

  Group<T>& group_;
  const GaussianProblem& problem_;
  const LoadingPrior& prior_;
  const GaussianMethod method_;
  const Schedule& schedule_;
  const GaussianDraws& out_;
  const Index p_, m_, given_, width_;  // the last two count pseudo-rows: the data's, and all
  const Index first_, free_;           // the unknown columns of C
  const bool by_sensor_;               // whether the rows of C are independent
  const Index block_;
  CovarianceState<T> noise_, source_cov_;
  const Matrix<T> loadings_, z_, x_, expected_;  // C, and the pseudo-rows of (1, S), X and S₀
  const Matrix<T> residuals_, weighted_, zz_, pulls_, vector_, normals_, bartlett_;
  const CholeskyFactor<T> posterior_, system_;
  Matrix<T> last_;
  MaybeStream<T> stream_;
};

}  // namespace

void run_gaussian(const GaussianProblem& problem, GaussianMethod method, const Schedule& schedule,
                  const GaussianDraws& out) {
  const double operations = 20.0 * double(problem.rows.size() * problem.loadings.mean.cols());
  const Shape batch{schedule.chains};
  for_each_group_of<T>(batch, operations * double(schedule.sweeps()), [&](Group<T>& group) {
    Chain chain(group, problem, method, schedule, out);
    while (group.next()) {
      chain.start();
      if (method == GaussianMethod::gibbs) {
        run_chains(chain, schedule, group.count, operations);
        continue;
      }
      T change = infinity;
      for (Index sweep = 0; sweep < schedule.warmup && any(change > 1e-10); ++sweep) {
        check_interrupt();
        chain.sweep(false);
        change = chain.change();
      }
      chain.record(0);
      group.store(change, out.change);
    }
  });
}

}  // namespace conjugant
