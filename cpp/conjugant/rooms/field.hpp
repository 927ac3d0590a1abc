// Values at each frequency of a short-time Fourier transform, with one frequency in each lane.
#pragma once

#include <complex>
#include <memory>

#include "conjugant/runtime/matrix.hpp"

namespace conjugant::rooms {

inline constexpr Index lanes_per_pack = lane_count<Lane>;
// Work across frequencies goes by cells of this many bins, whatever the width of a register.
inline constexpr Index cell_bins = 8, packs_per_cell = cell_bins / lanes_per_pack;
inline Index cells_in(Index bins) { return (bins + cell_bins - 1) / cell_bins; }
// Keeps 0/0 away from silent bins. Recordings come with unit variance.
inline constexpr double tiny = 1e-30;

// For each bin, `rows` (frames or classes) of `width` numbers. A pack is the bins of one Lane, and
// has all its rows together. The bins that fill up the last cell hold harmless values.
class Field {
 public:
  // Uninitialised.
  Field(Index bins, Index rows, Index width)
      : bins(bins),
        rows(rows),
        width(width),
        cells(cells_in(bins)),
        packs(cells * packs_per_cell),
        values_(new Lane[packs * rows * width]) {}

  Lane* at(Index pack, Index row = 0) { return &values_[(pack * rows + row) * width]; }
  const Lane* at(Index pack, Index row = 0) const { return &values_[(pack * rows + row) * width]; }
  // Asks for a row that will soon be read. Rows past the end of a pack are those of the next.
  CONJUGANT_INLINE void prefetch(Index pack, Index row) const {
    if (pack * rows + row >= packs * rows) return;
    const char* const first = reinterpret_cast<const char*>(at(pack, row));
    for (Index byte = 0; byte < width * Index(sizeof(Lane)); byte += 64)
      __builtin_prefetch(first + byte, 0, 2);
  }
  // One of the rows · width numbers of a bin.
  double& value(Index bin, Index entry) {
    return lanes(at(bin / lanes_per_pack)[entry])[bin % lanes_per_pack];
  }
  double value(Index bin, Index entry) const {
    return lane(at(bin / lanes_per_pack)[entry], bin % lanes_per_pack);
  }
  // The numbers of a pack's bins.
  static Lane bins_of(Index pack) {
    Lane numbers;
    for (Index i = 0; i < lanes_per_pack; ++i)
      lanes(numbers)[i] = double(pack * lanes_per_pack + i);
    return numbers;
  }

  // From values (bins, rows, width), and from one (rows, width) for all the bins.
  void assign(const double* values);
  void assign_to_each_bin(const double* values);
  Field copy() const;

  // Spectra are rows of (real, imaginary) pairs, one for each channel. These write and read `count`
  // rows as an array (channels, count, length), of which only the first `bins` are kept.
  void write_spectra(Index first_row, Index count, Index length, const std::complex<double>* from);
  void read_spectra(Index first_row, Index count, std::complex<double>* to) const;

  const Index bins, rows, width, cells, packs;

 private:
  std::unique_ptr<Lane[]> values_;
};

// Cuts the packs into ranges of whole cells, whose number does not depend on the threads.
inline constexpr Index most_ranges = 32;

// Calls f(range, first pack, end pack) for each range, on the threads.
void for_each_range(const Field& field, const std::function<void(Index, Index, Index)>& f);
// Calls f(pack) for each pack, on the threads.
void for_each_pack(const Field& field, const std::function<void(Index)>& f);

}  // namespace conjugant::rooms
