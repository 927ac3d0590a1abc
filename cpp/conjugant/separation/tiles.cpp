#include "conjugant/separation/tiles.hpp"

#include "conjugant/math/triangular.hpp"

namespace conjugant {

double total_product(const Packs& a, const Packs& b) {
  return sum_lanes(dot(a.data(), b.data(), std::ssize(a)));
}

MatrixXd cross_products(const std::vector<Packs>& a, const std::vector<Packs>& b) {
  constexpr Index block = 1024 / lane_count<Wide>;  // so that they stay in the cache
  const Index length = std::ssize(a[0]);
  MatrixXd result = MatrixXd::Zero(a.size(), b.size());
  for (Index first = 0; first < length; first += block) {
    check_interrupt();
    for (Index j = 0; j < result.rows(); ++j)
      for (Index k = 0; k < result.cols(); ++k)
        result(j, k) += sum_lanes(dot(&a[j][first], &b[k][first], std::min(block, length - first)));
  }
  return result;
}

// Calls f(pack, slot, lane, the coefficient's position).
template <class F>
void Tiles::for_each_slot(F f) const {
  for (Index tile = 0; tile < count; ++tile)
    for (Index slot = 0; slot < size && slots_[tile * size + slot] >= 0; ++slot)
      f(tile / lane_count<Wide>, slot, tile % lane_count<Wide>, slots_[tile * size + slot]);
}

Tiles::Tiles(Index n, const Tiling& tiling, const Basis& basis)
    : length(n),
      frame(tiling.frame),
      size(tiling.size),
      count(std::ssize(tiling.slots) / size),
      packs((count + lane_count<Wide> - 1) / lane_count<Wide>),
      used(packs, 0.0),
      how_many(size + 1),
      slots_(tiling.slots) {
  for_each_slot([&](Index pack, Index, Index i, Index) { lanes(used[pack])[i] += 1; });
  for (Index tile = 0; tile < count; ++tile)
    how_many[Index(lane(used[tile / lane_count<Wide>], tile % lane_count<Wide>))] += 1;
  ones = analyse(MatrixXd::Ones(length, 1), basis);
}

Packs Tiles::analyse(MatrixXd series, const Basis& transform) const {
  const Index channels = series.cols();
  Packs result(packs * size * channels, 0.0);
  for (Index c = 0; c < channels; ++c) {
    check_interrupt();
    transform.analyse(&series(0, c));
    for_each_slot([&](Index pack, Index slot, Index i, Index place) {
      lanes(result[(pack * size + slot) * channels + c])[i] = series(place, c);
    });
  }
  return result;
}

MatrixXd Tiles::synthesise(const Packs& coefficients, const Basis& transform) const {
  const Index channels = std::ssize(coefficients) / (packs * size);
  MatrixXd series(length, channels);
  for (Index c = 0; c < channels; ++c) {
    check_interrupt();
    for_each_slot([&](Index pack, Index slot, Index i, Index place) {
      series(place, c) = lane(coefficients[(pack * size + slot) * channels + c], i);
    });
    transform.synthesise(&series(0, c));
  }
  return series;
}

}  // namespace conjugant
