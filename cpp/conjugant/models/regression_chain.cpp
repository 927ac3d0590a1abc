#include "conjugant/models/regression_chain.hpp"

#include "conjugant/models/conditionals.hpp"
#include "conjugant/runtime/groups.hpp"

namespace conjugant {
namespace {

// One chain in each lane. The group's batch is (chains, *data sets).
template <class T>
class Chain {
 public:
  Chain(Group<T>& group, const RegressionProblem& problem, const Schedule& schedule,
        const RegressionDraws& out)
      : group_(group),
        problem_(problem),
        schedule_(schedule),
        out_(out),
        k_(problem.centre.rows),
        p_(problem.centre.cols),
        c_(k_ + p_),
        pieces_(std::ssize(problem.weights)),
        block_(problem.prior_precision.cols),
        grams_(group, problem.grams),
        centre_(group, problem.centre),
        basis_(group, problem.basis),
        prior_pull_(group, problem.prior_pull),
        prior_precision_(group, problem.prior_precision),
        scale_(group, problem.scale),
        start_cov_(group, problem.start_cov),
        df_(group, problem.df),
        start_rho_(group, problem.start_rho),
        cov_(group.arena, p_),
        theta_(group.matrix(k_, p_)),
        work_(group.matrix(k_, p_)),
        noises_(group.zeros(k_ * p_ <= 128 ? 8 : 1, k_ * p_)),
        missing_noise_(group.matrix(p_)),
        weights_(group.matrix(pieces_)),
        design_(group.matrix(k_, c_)),
        scatters_(group.matrix(pieces_ * p_, p_)),
        square_(group.matrix(p_, p_)),
        system_(group.arena, group.matrix(std::max(block_, p_), std::max(block_, p_))),
        four_systems_(group.arena, group.arena.template zeros<Wide>(is_scalar<T> ? 0 : p_, p_)),
        four_vectors_(group.arena.template matrix<Wide>(2, p_)) {
    if (!problem.missing) return;
    moves_ = group.matrix(problem.missing->is_missing.rows, p_);
    first_grams_ = group.matrix(pieces_ * c_, c_);
  }

  void start(bool is_random) {
    if (is_random) stream_.emplace(schedule_.key, group_.first);
    for (const Input<T>* input :
         {&grams_, &centre_, &basis_, &prior_pull_, &prior_precision_, &scale_})
      input->load();
    df_.load();
    copy(start_cov_.load(), cov_.scatter.lower);
    cov_.set(1.0);
    if (const auto& rho = problem_.rho)
      logit_ = log<T>((start_rho_.load() - rho->low) / (rho->high - start_rho_.load()));
    set_weights(logit_);
    weigh_design();
    step_ = {0.5}, coef_updates_ = 0;
    if (!problem_.missing) return;
    fill(moves_, 0.0);
    copy(grams_.values, first_grams_);
  }

  void sweep(bool tuning) {
    update_coef();
    if (problem_.missing) impute();
    update_noise(tuning);
  }

  void update_coef() {
    if (problem_.rho || problem_.missing) weigh_design();
    copy(prior_pull_.values, theta_);
    multiply(design_.block(0, k_, k_, p_), cov_.precision, theta_, true);
    const Index turn =
        coef_updates_++ % noises_.rows;  // several sweeps' draws fill the registers better
    if (stream_ && turn == 0) stream_->fill_normal(noises_.data, noises_.size());
    noise_ = &noises_(turn, 0);
    Index first = 0;
    if constexpr (std::is_same_v<T, Lane>)  // four small systems at once hide each other's latency
      for (; block_ == p_ && first + 2 * p_ <= k_ * p_; first += 4 * p_)
        draw_blocks(first, four_systems_);
    for (; first < k_ * p_; first += block_) draw_blocks(first, system_.of_size(block_));
  }

  // The entries of Θ from `first` on, with one block for each T that a U holds. Their precision is
  // the prior's + X'X ⊗ Σ⁻¹.
  template <class U>
  void draw_blocks(Index first, const CholeskyFactor<U>& system) {
    const Index count = std::min<Index>(sizeof(U) / sizeof(T), (k_ * p_ - first) / block_);
    const auto of_blocks = [&](auto value) CONJUGANT_LAMBDA -> U {
      if constexpr (std::is_same_v<U, T>) return value(first);
      else
        return U::from_parts([&](int b) CONJUGANT_LAMBDA {
          return value(first + std::min<Index>(b, count - 1) * block_).part[0];
        });
    };
    for (Index i = 0; i < block_ / p_; ++i) {
      for (Index j = 0; j <= i; ++j) {
        const U xx = of_blocks([&](Index at) { return design_(at / p_ + i, at / p_ + j); });
        for (Index a = 0; a < p_; ++a)
          for (Index b = 0; b < (i == j ? a + 1 : p_); ++b)
            system.lower(i * p_ + a, j * p_ + b) =
                of_blocks([&](Index at) {
                  return prior_precision_.values(at + i * p_ + a, j * p_ + b);
                }) +
                xx * of_blocks([&](Index) { return cov_.precision(a, b); });
      }
    }
    if constexpr (std::is_same_v<U, T>) {
      normal_conditional(system, &theta_[first], &noise_[first]);
    } else {
      U *const x = &four_vectors_(0, 0), *const noise = &four_vectors_(1, 0);
      for (Index a = 0; a < p_; ++a) {
        x[a] = of_blocks([&](Index at) { return theta_[at + a]; });
        noise[a] = of_blocks([&](Index at) { return noise_[at + a]; });
      }
      normal_conditional(system, x, noise);
      for (Index b = 0; b < count; ++b)
        for (Index a = 0; a < p_; ++a) theta_[first + b * p_ + a] = x[a].part[b];
    }
  }

  // ρ with Σ integrated or maximised out, since the two are strongly dependent; then Σ.
  void update_noise(bool tuning) {
    find_scatters();
    if (problem_.rho) stream_ ? walk_rho(tuning) : climb_rho();
    if (problem_.cov_is_known) return;
    total_scatter(cov_.scatter.lower);
    cov_.update(stream_, df_.load(), problem_.mode_offset);
  }

  T log_posterior() {
    find_scatters();
    total_scatter(square_);
    T total =
        -0.5 * (cov_.trace_with(square_) + (df_.load() + problem_.mode_offset) * cov_.log_det());
    if (problem_.rho) total += rho_terms(logit_);
    for (Index e = 0; e < k_ * p_; ++e) {
      const T curvature = dot(&prior_precision_.values(e, 0), &theta_[e - e % block_], block_);
      total += theta_[e] * (prior_pull_.values[e] - 0.5 * curvature);
    }
    return total;
  }

  // Numbers that change, relative to their size, whenever Σ or ρ does.
  void write_signature(T* out) const {
    for (Index j = 0; j < p_; ++j) out[j] = cov_.whitener.lower(j, j);
    out[p_] = exp(logit_);
  }

  void record(Index draw) {
    copy(centre_.values, work_);
    multiply(basis_.values, theta_, work_, true);
    cov_.write_covariance(square_);
    const T rho = rho_at(logit_);
    const Index sets = item_count(group_.batch) / schedule_.chains;
    const auto place_of = [&](Index i) {
      const Index item = group_.first + i;
      return sets == 1 ? item * schedule_.draws + draw
                       : (item / sets * schedule_.draws + draw) * sets + item % sets;
    };
    const Index first = place_of(0), step = sets == 1 ? schedule_.draws : 1;
    const bool is_even = place_of(group_.count - 1) == first + step * (group_.count - 1);
    const auto write = [&](const T* values, Index size, double* out) {
      if (is_even) return store_items(values, size, group_.count, out + first * size, step * size);
      for (Index i = 0; i < group_.count; ++i)
        for (Index e = 0; e < size; ++e) out[place_of(i) * size + e] = lane(values[e], i);
    };
    write(work_.data, k_ * p_, out_.coef);
    write(square_.data, p_ * p_, out_.cov);
    if (problem_.rho) write(&rho, 1, out_.rho);
    for (Index i = 0; problem_.missing && i < group_.count; ++i) {
      const auto& mask = problem_.missing->is_missing;
      double* to = out_.missing + place_of(i) * std::count(mask.data, mask.data + mask.size(), 1.0);
      for (Index e = 0; e < mask.size(); ++e)
        if (mask[e] != 0) *to++ = lanes(moves_[e])[i];
    }
  }

 private:
  Matrix<T> gram_of(Index piece) const { return grams_.values.block(piece * c_, 0, c_, c_); }
  Matrix<T> scatter_of(Index piece) const { return scatters_.block(piece * p_, 0, p_, p_); }

  void weigh_design() const {
    for_each_entry(design_, [&](Index i, Index j) CONJUGANT_LAMBDA {
      T sum = weights_[0] * gram_of(0)(i, j);
      for (Index s = 1; s < pieces_; ++s) sum += weights_[s] * gram_of(s)(i, j);
      design_(i, j) = sum;
    });
  }

  // E'AⱼE = G_yy + the symmetric part of Θ' (G_xx Θ - 2 G_xy).
  void find_scatters() const {
    for (Index s = 0; s < pieces_; ++s) {
      const Matrix<T> g = gram_of(s), scatter = scatter_of(s);
      for_each_entry(work_,
                     [&](Index i, Index j) CONJUGANT_LAMBDA { work_(i, j) = -2.0 * g(i, k_ + j); });
      multiply(g.block(0, 0, k_, k_), theta_, work_, true);
      multiply(theta_.transposed(), work_, scatter);
      for (Index i = 0; i < p_; ++i)
        for (Index j = 0; j <= i; ++j)
          scatter(i, j) = scatter(j, i) = g(k_ + i, k_ + j) + 0.5 * (scatter(i, j) + scatter(j, i));
    }
  }

  void total_scatter(const Matrix<T>& out) const {
    copy(scale_.values, out);
    for (Index s = 0; s < pieces_; ++s)
      for (Index e = 0; e < p_ * p_; ++e) out[e] += weights_[s] * scatter_of(s)[e];
  }

  T rho_at(const T& logit) const {
    if (!problem_.rho) return 0.0;
    return problem_.rho->low + (problem_.rho->high - problem_.rho->low) / (1.0 + exp<T>(-logit));
  }

  void set_weights(const T& logit) const {
    const T rho = rho_at(logit);
    for (Index s = 0; s < pieces_; ++s) {
      const PieceWeight& w = problem_.weights[s];
      weights_[s] = (w.a + w.b * rho) / (w.c + w.d * rho);
    }
  }

  // log prior - p/2 log|Φ|. A chain moves on the logit, whose Jacobian adds 1 to both exponents.
  T rho_terms(const T& logit) const {
    const double jacobian = stream_ ? 1 : 0, a = problem_.rho->a - 1 + jacobian,
                 b = problem_.rho->b - 1 + jacobian;
    const T rho = rho_at(logit);
    T total = a * logit - (a + b) * log1p(exp(logit));
    for (const PieceWeight& w : problem_.weights)
      if (w.repeats != 0) total -= 0.5 * double(p_) * w.repeats * log<T>(w.c + w.d * rho);
    return total;
  }

  T rho_density(const T& logit) {
    set_weights(logit);
    total_scatter(cov_.scatter.lower);
    if (problem_.cov_is_known) return rho_terms(logit) - 0.5 * cov_.trace_with(cov_.scatter.lower);
    cov_.scatter.factor();
    return rho_terms(logit) -
           0.5 * (df_.load() + (stream_ ? 0 : problem_.mode_offset)) * cov_.scatter.log_det();
  }

  // Moves to the proposal where its density exceeds the current one by `margin`.
  MaskOf<T> try_rho(const T& proposal, const T& margin, T& density) {
    const T proposed = rho_density(proposal);
    const auto accepted =
        proposed - density > margin && proposed < infinity && abs(proposal) < 34.0;
    logit_ = select(accepted, proposal, logit_);
    density = select(accepted, proposed, density);
    return accepted;
  }

  void walk_rho(bool tuning) {
    T density = rho_density(logit_);
    for (int move = 0; move < 4; ++move) {
      const T proposal = logit_ + step_.value * stream_->normal();
      const auto accepted = try_rho(proposal, log(stream_->uniform()), density);
      if (tuning) step_.tune(accepted);
    }
    set_weights(logit_);
  }

  void climb_rho() {
    T density = rho_density(logit_), step = 1.0;
    for (int move = 0; move < 200 && any(step > 1e-9); ++move) {
      const T margin = 2 * epsilon * abs(density);
      const auto up = try_rho(logit_ + step, margin, density),
                 down = try_rho(logit_ - step, margin, density);
      step = select(up || down, step, 0.5 * step);
    }
    set_weights(logit_);
  }

  // The missing entries of each row in turn, given everything else. With Q = Φ⁻¹, the log-density
  // has the gradient -Σ⁻¹ (Q E)ᵢ and the curvature Qᵢᵢ Σ⁻¹ in row i.
  void impute() {
    const MissingResponses& missing = *problem_.missing;
    const Index rows = moves_.rows;
    T *const pull = square_.data, *const move = scatters_.data;  // both are free now
    auto link = missing.links.begin();
    for (Index i = 0; i < rows; ++i) {
      if (i % 1024 == 1023) check_interrupt();
      T diagonal = 0.0;
      std::fill_n(pull, p_, T(0.0));
      for (Index s = 0; s < pieces_; ++s) {
        const double* const h = &missing.pulls(s * rows + i, 0);
        for (Index j = 0; j < p_; ++j) {
          T residual = h[k_ + j];
          for (Index l = 0; l < k_; ++l) residual -= h[l] * theta_(l, j);
          pull[j] += weights_[s] * residual;
        }
      }
      for (; link != missing.links.end() && Index(link->row) == i; ++link) {
        const T entry = weights_[Index(link->piece)] * link->value;
        if (link->column == link->row) diagonal += entry;
        for (Index j = 0; j < p_; ++j) pull[j] += entry * moves_(Index(link->column), j);
      }
      absent_.clear();
      for (Index j = 0; j < p_; ++j)
        if (missing.is_missing(i, j) != 0) absent_.push_back(j);
      const Index count = std::ssize(absent_);
      const CholeskyFactor<T> system = system_.of_size(count);
      for_each_entry(system.lower, [&](Index a, Index b) {
        system.lower(a, b) = diagonal * cov_.precision(absent_[a], absent_[b]);
      });
      for (Index a = 0; a < count; ++a) move[a] = -dot(&cov_.precision(absent_[a], 0), pull, p_);
      stream_->fill_normal(missing_noise_.data, count);
      normal_conditional(system, move, missing_noise_.data);
      for (Index a = 0; a < count; ++a) moves_(i, absent_[a]) += move[a];
    }
    refresh_grams();
  }

  // (Z + Δ)' A (Z + Δ), where Δ holds the moves. The block below G_xx is never read.
  void refresh_grams() const {
    const MissingResponses& missing = *problem_.missing;
    copy(first_grams_, grams_.values);
    for (Index s = 0; s < pieces_; ++s) {
      const Matrix<T> g = gram_of(s);
      for (Index i = 0; i < moves_.rows; ++i) {
        const double* const h = &missing.pulls(s * moves_.rows + i, 0);
        for (Index j = 0; j < p_; ++j) {
          if (missing.is_missing(i, j) == 0) continue;
          for (Index l = 0; l < c_; ++l) g(l, k_ + j) += h[l] * moves_(i, j);
          for (Index l = k_; l < c_; ++l) g(k_ + j, l) += h[l] * moves_(i, j);
        }
      }
    }
    for (const auto& link : missing.links) {
      const Matrix<T> yy = gram_of(Index(link.piece)).block(k_, k_, p_, p_);
      for_each_entry(yy, [&](Index a, Index b) {
        yy(a, b) += link.value * moves_(Index(link.row), a) * moves_(Index(link.column), b);
      });
    }
  }

  Group<T>& group_;
  const RegressionProblem& problem_;
  const Schedule& schedule_;
  const RegressionDraws& out_;
  const Index k_, p_, c_, pieces_, block_;
  const Input<T> grams_, centre_, basis_, prior_pull_, prior_precision_, scale_, start_cov_;
  ScalarParameter<T> df_, start_rho_;
  CovarianceState<T> cov_;
  const Matrix<T> theta_, work_, noises_, missing_noise_, weights_, design_, scatters_, square_;
  const CholeskyFactor<T> system_;
  const CholeskyFactor<Wide> four_systems_;
  const Matrix<Wide> four_vectors_;
  Matrix<T> moves_, first_grams_;
  const T* noise_ = nullptr;  // this sweep's row of noises_
  Index coef_updates_ = 0;
  std::vector<Index> absent_;
  MaybeStream<T> stream_;
  T logit_ = 0.0;
  StepSize<T> step_{0.5};
};

Cost sweep_cost(const RegressionProblem& problem) {
  const Index imputed =
      problem.missing ? problem.missing->pulls.size() + std::ssize(problem.missing->links) : 0;
  const Index block = problem.prior_precision.cols, p = problem.centre.cols;
  return {2 * (problem.grams.size() + problem.prior_precision.size()),
          2000.0 + double((problem.grams.size() + imputed) * p +
                          problem.prior_precision.size() * block / 3)};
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
      auto converged = T(0.0) > 0.0;
      Index steps = 0;
      for (Index sweep = 0; sweep < schedule.warmup && !all(converged); ++sweep) {
        check_interrupt();
        chain.update_coef();
        if (steps + 1 < trace_length) heights[steps++] = chain.log_posterior();
        chain.update_noise(false);
        if (steps + 1 < trace_length) heights[steps++] = chain.log_posterior();
        chain.write_signature(&signatures(sweep % 2, 0));
        T change = 0.0;
        for (Index j = 0; j < signatures.cols; ++j)
          change += abs<T>(signatures(0, j) / signatures(1, j) - 1.0);
        converged = has_converged(sweep, change);
      }
      std::fill(&heights[steps], &heights[trace_length], chain.log_posterior());
      heights[trace_length - 1] = select(converged, heights[trace_length - 1], not_a_number);
      group.store(heights, trace);
      chain.record(0);
    }
  });
}

}  // namespace conjugant
