#include "conjugant/rooms/field.hpp"

namespace conjugant::rooms {

void Field::assign_to_each_bin(const double* values) {
  for (Index pack = 0; pack < packs; ++pack) std::copy_n(values, rows * width, at(pack));
}

void Field::assign(const double* values) {
  const Index size = rows * width;
  for (Index bin = 0; bin < cells * cell_bins; ++bin)
    for (Index e = 0; e < size; ++e) value(bin, e) = values[std::min(bin, bins - 1) * size + e];
}

Field Field::copy() const {
  Field result(bins, rows, width);
  std::copy_n(at(0), packs * rows * width, result.at(0));
  return result;
}

void Field::write_spectra(Index first_row, Index count, Index length,
                          const std::complex<double>* from) {
  for (Index pack = 0; pack < packs; ++pack) {
    const Index first = pack * lanes_per_pack, used = std::min(bins - first, lanes_per_pack);
    for (Index row = 0; row < count; ++row) {
      for (Index channel = 0; channel < width / 2; ++channel) {
        const Index start = (channel * count + row) * length + first;
        Lane re = 0.0, im = 0.0;
        const auto take = [&](auto lanes_used) CONJUGANT_LAMBDA {
          for (Index i = 0; i < lanes_used; ++i)
            lanes(re)[i] = from[start + i].real(), lanes(im)[i] = from[start + i].imag();
        };
        used == lanes_per_pack ? take(Fixed<lanes_per_pack>()) : take(used);
        Lane* const pair = at(pack, first_row + row) + 2 * channel;
        pair[0] = re, pair[1] = im;
      }
    }
  }
}

void Field::read_spectra(Index first_row, Index count, std::complex<double>* to) const {
  for (Index pack = 0; pack < packs; ++pack) {
    const Index first = pack * lanes_per_pack, used = std::min(bins - first, lanes_per_pack);
    for (Index row = 0; row < count; ++row) {
      for (Index channel = 0; channel < width / 2; ++channel) {
        const Index start = (channel * count + row) * bins + first;
        const Lane* const pair = at(pack, first_row + row) + 2 * channel;
        const Lane re = pair[0], im = pair[1];
        const auto give = [&](auto lanes_used) CONJUGANT_LAMBDA {
          for (Index i = 0; i < lanes_used; ++i) to[start + i] = {lane(re, i), lane(im, i)};
        };
        used == lanes_per_pack ? give(Fixed<lanes_per_pack>()) : give(used);
      }
    }
  }
}

void for_each_range(const Field& field, const std::function<void(Index, Index, Index)>& f) {
  const Index count = std::min(most_ranges, field.cells);
  const auto edge = [&](Index range) { return range * field.cells / count * packs_per_cell; };
  parallel_for(count, [&](Index range) { f(range, edge(range), edge(range + 1)); });
}

void for_each_pack(const Field& field, const std::function<void(Index)>& f) {
  for_each_range(field, [&](Index, Index first, Index end) {
    for (Index pack = first; pack < end; ++pack) f(pack);
  });
}

}  // namespace conjugant::rooms
