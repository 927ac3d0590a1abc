#include "conjugant/rooms/model.hpp"

#include <vector>

#include "conjugant/runtime/arena.hpp"

namespace conjugant::rooms {
namespace {

constexpr double least_share = 1e-4;  // of a source's start in a point's energy
constexpr double load = 1e-8;         // of the trace, on the diagonal of each R

// out ← (Σₖ vₖ Rₖ)⁻¹, and z ← out · x.
template <class H>
CONJUGANT_INLINE void solve(H h, const Sound& sound, const RoomState& state, Index pack, Index t,
                            Lane* out, Lane* z) {
  sound.x.prefetch(pack, t + 4), state.powers.prefetch(pack, t + 4);
  mix(h, state.classes(), state.powers.at(pack, t), state.covariances.at(pack), out);
  h.add_identity(*sound.least_power.at(pack), out);
  h.whitener(out);
  h.adjoint_gram(out);
  h.each(0, h.p, [&](Index i) CONJUGANT_LAMBDA {
    set_element(z, i, h.times(out, sound.x.at(pack, t), i));
  });
}

// With A = Σₜ v z zᴴ and B = Σₜ v S⁻¹, minorisation gives the M that solves
// M (B + ν R⁻¹) M = R A R + ν Ψ, which is a geometric mean. This takes twice that step: M R⁻¹ M.
template <class H>
void update_covariance(H h, Lane* r, const Lane* a, Lane* b, const Lane* scale, double nu) {
  typename H::Square precision, q, q_inverse, m;
  h.copy(r, precision), h.invert(precision);
  h.sandwich(r, a, q), h.add(nu, scale, q);
  h.add(nu, precision, b);
  h.copy(b, m), h.invert(m);
  const auto average = [&](const Lane* other, Lane* x) {
    h.each_real([&](Index e) CONJUGANT_LAMBDA { x[e] = 0.5 * (x[e] + other[e]); });
  };
  for (int step = 0; step < 2; ++step) {  // their arithmetic and harmonic means close in on it
    if (step > 0) h.copy(m, b), h.invert(b);
    h.copy(q, q_inverse), h.invert(q_inverse);
    average(q, m);
    h.copy(b, q), average(q_inverse, q), h.invert(q);
  }
  average(q, m);
  h.sandwich(m, precision, r);
  h.add_identity(load * h.trace(r), r);
}

template <class H>
void climb_range(H h, const Sound& sound, RoomState& state, const Field& centres,
                 const ClimbPlan& plan, Index first, Index end) {
  const Index classes = state.classes(), frames = sound.frames();
  Arena arena;
  const auto folded = arena.matrix<Lane>(classes, h.size()),
             a = arena.matrix<Lane>(classes, h.size()), b = arena.matrix<Lane>(classes, h.size());
  for (Index pack = first; pack < end; ++pack) {
    check_interrupt();
    fill(a, 0.0), fill(b, 0.0);
    for (Index k = 0; k < classes; ++k)
      h.copy(state.covariances.at(pack, k), &folded(k, 0)), h.fold(&folded(k, 0));
    for (Index t = 0; t < frames; ++t) {
      typename H::Square precision, outer;
      typename H::Vector z;
      centres.prefetch(pack, t + 4);
      solve(h, sound, state, pack, t, precision, z);
      h.outer(z, outer);
      Lane* const powers = state.powers.at(pack, t);
      for (Index k = 0; k < classes; ++k) {
        const Lane v = powers[k];
        const Lane weight = k < state.sources() ? v * sound.presence[t] : v;
        if (plan.prior_frames) h.add(weight, outer, &a(k, 0)), h.add(weight, precision, &b(k, 0));
        if (k == state.sources()) break;
        // The slope in log v is (v zᴴ R z + α μ / v) - (v tr(S⁻¹ R) + α). The step is their ratio.
        const Lane up = v * v * max<Lane>(h.dot(&folded(k, 0), outer), 0.0) +
                        plan.shape * centres.at(pack, t)[k];
        powers[k] = up / (v * h.dot(&folded(k, 0), precision) + plan.shape) + tiny;
      }
    }
    for (Index k = 0; plan.prior_frames && k < classes; ++k)
      update_covariance(h, state.covariances.at(pack, k), &a(k, 0), &b(k, 0),
                        sound.diffuse.at(pack), *plan.prior_frames);
  }
}

// out ← the squared mean of √v over `reach` bins on each side. `amplitudes` is room for √v.
void pool(const Field& powers, Index reach, Field& amplitudes, Field& out) {
  const Index size = powers.rows * powers.width;
  for_each_pack(powers, [&](Index pack) {
    for (Index e = 0; e < size; ++e) amplitudes.at(pack)[e] = sqrt(powers.at(pack)[e]);
  });
  for_each_pack(powers, [&](Index pack) {
    const Lane own = min<Lane>(Field::bins_of(pack), double(powers.bins - 1));
    const Lane low = max<Lane>(own - double(reach), 0.0),
               high = min<Lane>(own + double(reach), double(powers.bins - 1));
    Lane* const sums = out.at(pack);
    std::fill_n(sums, size, 0.0);
    // Each neighbour goes to all the lanes at once, with its weight in each.
    const Index last = Index(lane(high, lanes_per_pack - 1));
    for (Index from = Index(lane(low, 0)) / lanes_per_pack; from <= last / lanes_per_pack; ++from) {
      Lane weights[lanes_per_pack];
      for (Index i = 0; i < lanes_per_pack; ++i) {
        const double bin = double(from * lanes_per_pack + i);
        weights[i] = select(low <= bin && high >= bin, 1.0 / (high - low + 1.0), 0.0);
      }
      const double* const values = lanes(*amplitudes.at(from));
      for (Index e = 0; e < size; ++e) {
        Lane sum = sums[e];
        CONJUGANT_UNROLL
        for (Index i = 0; i < lanes_per_pack; ++i)
          sum += weights[i] * values[e * lanes_per_pack + i];
        sums[e] = sum;
      }
    }
    for (Index e = 0; e < size; ++e) sums[e] *= sums[e];
  });
}

Field shaped_like(const Field& field) { return {field.bins, field.rows, field.width}; }

}  // namespace

RoomState start_room(const Sound& sound, const Field& rough, const Field* covariances) {
  const Index m = rough.width / 2, frames = sound.frames();
  const AnySize h{sound.microphones};
  RoomState state{covariances ? covariances->copy() : Field(rough.bins, m + 1, h.size()),
                  Field(rough.bins, frames, m + 1)};
  for_each_pack(rough, [&](Index pack) {
    std::vector<Lane> weights(frames * m), units(m, 1.0);
    for (Index k = 0; covariances && k < m; ++k) units[k] = 1.0 / h.trace(covariances->at(pack, k));
    for (Index t = 0; t < frames; ++t) {
      const Lane energy = energy_of(sound.x, pack, t), per_energy = 1.0 / energy;
      const Lane per_total = 1.0 / energy_of(rough, pack, t);
      Lane* const v = state.powers.at(pack, t);
      for (Index k = 0; k < m; ++k) {
        const Lane share = element(rough.at(pack, t), k).power() * per_total + least_share;
        v[k] = share * energy * units[k];
        weights[t * m + k] = sound.presence[t] * share * share * per_energy;
      }
      v[m] = *sound.noise_power.at(pack);
    }
    if (covariances) return;
    find_scatters(sound.x, pack, m, weights.data(), state.covariances.at(pack));
    for (Index k = 0; k < m; ++k) normalise(h.p, state.covariances.at(pack, k), 10 * load);
    h.copy(sound.diffuse.at(pack), state.covariances.at(pack, m));
  });
  return state;
}

void climb(const Sound& sound, RoomState& state, const ClimbPlan& plan) {
  Field amplitudes = shaped_like(state.powers), centres = shaped_like(state.powers);
  for (Index pass = 0; pass < plan.passes; ++pass) {
    pool(state.powers, plan.reach, amplitudes, centres);
    for_each_range(centres, [&](Index, Index first, Index end) {
      with_algebra(sound.microphones,
                   [&](auto h) { climb_range(h, sound, state, centres, plan, first, end); });
    });
  }
}

Field precision_weighted(const Sound& sound, const RoomState& state) {
  Field z = shaped_like(sound.x);
  for_each_pack(z, [&](Index pack) {
    with_algebra(sound.microphones, [&]<class H>(H h) {
      for (Index t = 0; t < z.rows; ++t) {
        typename H::Square precision;
        solve(h, sound, state, pack, t, precision, z.at(pack, t));
      }
    });
  });
  return z;
}

Field images(const RoomState& state, const Field& z, Index microphone) {
  const AnySize h{z.width / 2};
  Field out(z.bins, z.rows, 2 * state.sources());
  for_each_pack(z, [&](Index pack) {
    for (Index t = 0; t < z.rows; ++t) {
      for (Index k = 0; k < state.sources(); ++k) {
        const Complex filtered = h.times(state.covariances.at(pack, k), z.at(pack, t), microphone);
        set_element(out.at(pack, t), k, filtered * state.powers.at(pack, t)[k]);
      }
    }
  });
  return out;
}

MatrixXd energies(const RoomState& state, Index p) {
  MatrixXd total = MatrixXd::Zero(p, state.classes());
  for (Index pack = 0; pack < state.powers.packs; ++pack) {
    for (Index k = 0; k < state.classes(); ++k) {
      Lane power = 0.0;
      for (Index t = 0; t < state.powers.rows; ++t) power += state.powers.at(pack, t)[k];
      for (Index i = 0; i < p; ++i)
        total(i, k) += sum_lanes<Lane>(power * state.covariances.at(pack, k)[i * (p + 1)]);
    }
  }
  return total;
}

}  // namespace conjugant::rooms
