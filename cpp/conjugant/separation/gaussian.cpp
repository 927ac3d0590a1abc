#include "conjugant/separation/gaussian.hpp"

#include <utility>

#include "conjugant/runtime/groups.hpp"
#include "conjugant/sampling/climb.hpp"
#include "conjugant/sampling/recorder.hpp"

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
        shear_bends_(group.matrix(m_ + 1, m_ + 1)),
        evidence_(group.matrix((p_ + 1) * m_, m_ + given_)),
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
    if (stream_ && by_sensor_ && problem_.noise.form == Form::diagonal) renew_sensors();
    update_sources();
    for (Index k = 0; stream_ && free_ > 0 && k < m_; ++k) shear(k);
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
    const Recorder recorder(schedule_, 1, group_.first, group_.count);
    const auto write = [&](const Matrix<T>& values, double* to) {
      recorder.write(draw, values.data, values.size(), to);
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

  // to ← from + what sensor i says of the sources: their precision, then its product with their
  // mean.
  void add_evidence(Index i, const Matrix<T>& from, const Matrix<T>& to) const {
    for (Index k = 0; k < m_; ++k) {
      const T weight = loadings_(i, k + 1) * noise_.precision(i, i),
              offset = weight * loadings_(i, 0);
      for (Index l = 0; l < m_; ++l) to(k, l) = from(k, l) + weight * loadings_(i, l + 1);
      for (Index r = 0; r < given_; ++r)
        to(k, m_ + r) = from(k, m_ + r) + weight * x_(i, r) - offset * z_(0, r);
    }
  }

  // Renews each sensor in turn with the sources integrated out. The evidence of the sensors before
  // and after it is summed apart, since subtracting its own would cancel.
  void renew_sensors() {
    const auto part = [&](Index i) { return evidence_.block(i * m_, 0, m_, m_ + given_); };
    const Matrix<T> earlier = part(p_);
    fill(part(p_ - 1), 0.0);
    for (Index i = p_ - 1; i > 0; --i) add_evidence(i, part(i), part(i - 1));
    copy(source_cov_.precision, earlier.block(0, 0, m_, m_));
    multiply(source_cov_.precision, expected_.block(0, 0, m_, given_),
             earlier.block(0, m_, m_, given_));
    for (Index i = 0; i < p_; ++i) {
      for_each_entry(earlier, [&](Index k, Index c) CONJUGANT_LAMBDA {
        (c < m_ ? posterior_.lower(k, c) : z_(k + 1, c - m_)) = earlier(k, c) + part(i)(k, c);
      });
      posterior_.factor();
      solve_lower(posterior_.triangle(), z_.block(1, 0, m_, given_));
      renew_sensor(i);
      add_evidence(i, earlier, earlier);
    }
  }

  // Given the other sensors, the sources are L⁻ᵀ (z + a standard normal). So sensor i is a
  // regression on z, with the coefficients b = L⁻¹ Λᵢ and the variance σ² = ψᵢ + |b|². That
  // regression's vague posterior is the proposal, and only the priors enter the ratio.
  void renew_sensor(Index i) {
    const Matrix<T> row = pulls_.block(0, 0, 1, m_ + 1), b = row.block(0, 1, 1, m_);
    T* const residual = &residuals_(0, 0);
    const auto log_prior = [&](const T* c, const T& psi) {
      T total = 0.0;
      for_each_entry(zz_, [&](Index j, Index l) CONJUGANT_LAMBDA {
        if (prior_.columns(j, l) != 0)
          total += (c[j] - prior_.mean(i, j)) * prior_.columns(j, l) * (c[l] - prior_.mean(i, l));
      });
      return -0.5 * (total + problem_.noise.scale(i, i) / psi);
    };
    copy(loadings_.block(i, 0, 1, m_ + 1), row);
    solve_lower(posterior_.triangle(), Matrix<T>{b.data, m_, 1, 1, 1});
    const T psi = 1.0 / noise_.precision(i, i), variance = psi + dot(b.data, b.data, m_);
    for (Index r = 0; r < given_; ++r) {
      residual[r] = x_(i, r);
      for (Index j = 0; j <= m_; ++j) residual[r] -= row[j] * z_(j, r);
    }
    for (Index a = 0; a < free_; ++a) {
      vector_[a] = dot(residual, &z_(first_ + a, 0), given_);
      for (Index c = 0; c <= a; ++c)
        system_.lower(a, c) = dot(&z_(first_ + a, 0), &z_(first_ + c, 0), given_);
    }
    T squares = dot(residual, residual, given_);
    if (free_ > 0) {
      system_.factor();
      solve_lower(system_.triangle(), vector_.block(0, 0, free_, 1));
      squares -= dot(vector_.data, vector_.data, free_);
    }
    const T new_variance =
        0.5 * squares / stream_->gamma(0.5 * (problem_.count - double(free_))).value();
    const T sd = sqrt(new_variance);
    stream_->fill_normal(normals_.data, free_ + free_ % 2);
    for (Index a = 0; a < free_; ++a) vector_[a] += sd * normals_[a];
    system_.solve_transposed(vector_.data);
    for (Index a = 0; a < free_; ++a) row[first_ + a] += vector_[a];
    const T new_psi = new_variance - dot(b.data, b.data, m_);
    multiply_lower(posterior_.triangle(), Matrix<T>{b.data, m_, 1, 1, 1});
    const T log_ratio = log_prior(row.data, new_psi) - log_prior(&loadings_(i, 0), psi) -
                        (0.5 * problem_.noise.df[i] + 1) * log<T>(new_psi / psi);
    const auto accepted = log<T>(stream_->uniform() * variance / new_variance) < log_ratio;
    for (Index j = first_; j < first_ + free_; ++j)
      loadings_(i, j) = select(accepted, row[j], loadings_(i, j));
    noise_.precision(i, i) = select(accepted, 1.0 / new_psi, noise_.precision(i, i));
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

  // With little noise, S and C pin each other down. These moves keep their product: source k gains
  // multiples of the constant and the other sources, and is then rescaled.
  void shear(Index k) {
    // For each regressor j, the log prior is quadratic in the multiple c of it that source k gains:
    // the sources' part has the slope `own`, and that of C the slope `column` in -c Λₖ.
    T *const own = vector_.data, *const column = pulls_.data, *const pull = &residuals_(0, 0);
    const Matrix<T> bends = shear_bends_;
    for (Index r = 0; r < width_; ++r) {
      pull[r] = 0.0;
      for (Index b = 0; b < m_; ++b)
        pull[r] += source_cov_.precision(k, b) * (expected_(b, r) - z_(b + 1, r));
    }
    for (Index j = 0; j <= m_; ++j) {
      own[j] = dot(pull, &z_(j, 0), width_), column[j] = 0.0;
      for (Index l = 0; l <= m_; ++l) {
        T bend = 0.0;
        for (Index i = 0; i < p_; ++i) {
          for (Index h = by_sensor_ ? i : 0; h < (by_sensor_ ? i + 1 : p_); ++h) {
            const T weight = loadings_(i, k + 1) * prior_precision(j, i, l, h);
            bend += weight * loadings_(h, k + 1);
            column[j] += weight * (prior_.mean(h, l) - loadings_(h, l));
          }
        }
        bends(j, l) = bend;
      }
    }
    const Index count = free_ - !prior_.mixing_is_known;
    const auto regressor = [&](Index a) { return first_ + a + (first_ + a > k); };
    const CholeskyFactor<T> system = posterior_.of_size(count);
    T* const multiples = bartlett_.data;
    for (Index a = 0; a < count; ++a) {
      const Index j = regressor(a);
      multiples[a] = own[j] - column[j];
      for (Index b = 0; b <= a; ++b)
        system.lower(a, b) =
            bends(j, regressor(b)) +
            source_cov_.precision(k, k) * dot(&z_(j, 0), &z_(regressor(b), 0), width_);
    }
    stream_->fill_normal(normals_.data, count + 1);
    if (count > 0) normal_conditional(system, multiples, normals_.data);
    for (Index a = 0; a < count; ++a) {
      const Index j = regressor(a);
      for (Index i = 0; i < p_; ++i) loadings_(i, j) -= multiples[a] * loadings_(i, k + 1);
      for (Index r = 0; r < width_; ++r) {
        z_(k + 1, r) += multiples[a] * z_(j, r);
        pull[r] -= source_cov_.precision(k, k) * multiples[a] * z_(j, r);
      }
      column[k + 1] += multiples[a] * bends(k + 1, j);
    }
    if (prior_.mixing_is_known) return;

    // A Metropolis step on the logarithm of the scale, whose Jacobian has the power n - p.
    T* const s = &z_(k + 1, 0);
    const T t = 2.4 / std::sqrt(2 * problem_.count) * normals_[count], c = exp(t);
    const T up = c - 1.0, down = 1.0 / c - 1.0,
            squares = source_cov_.precision(k, k) * dot(s, s, width_);
    const T log_ratio = (problem_.count - double(p_)) * t +
                        up * (dot(pull, s, width_) - 0.5 * up * squares) +
                        down * (column[k + 1] - 0.5 * down * bends(k + 1, k + 1));
    const T factor = select(log(stream_->uniform()) < log_ratio, c, 1.0), inverse = 1.0 / factor;
    for (Index r = 0; r < width_; ++r) s[r] *= factor;
    for (Index i = 0; i < p_; ++i) loadings_(i, k + 1) *= inverse;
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
  const Matrix<T> residuals_, weighted_, zz_, pulls_, vector_, normals_, bartlett_, shear_bends_,
      evidence_;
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
      sweep_until_settled(schedule.warmup, [&](Index) {
        chain.sweep(false);
        return !any((change = chain.change()) > 1e-10);
      });
      chain.record(0);
      group.store(change, out.change);
    }
  });
}

}  // namespace conjugant
