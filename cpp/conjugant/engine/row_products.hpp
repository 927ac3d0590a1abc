// The cross-products of one data set, with its columns along the lanes. That needs no transposes,
// and so beats one data set in each lane, unless the rows are too short to fill the registers.
#pragma once

#include "conjugant/engine/rows.hpp"

namespace conjugant {

class RowProducts {
 public:
  // Whether the rows are float64 without gaps or weights, and of a width that gains.
  static bool suits(const Rows& rows);

  RowProducts(Arena& arena, const Rows& rows, const Shape& batch);

  // Finds both results for one item.
  void find(Index item);

  const double* shift() const { return lanes(shift_[0]); }  // but for the constant's entry
  // The lower triangle of Z'Z, where Z = [constant, X - shift, Y - shift].
  Matrix<double> products() const {
    return {lanes(total_[0]), width_, width_, registers_ * register_width, 1};
  }

 private:
  void load(const char* x, const char* y, Index length, bool is_first) const;
  void add_products(const char* next_x, const char* next_y, Index length, bool is_first) const;

  const Rows& rows_;
  const Reader x_, y_;
  const Index width_, registers_;  // of a row
  const Matrix<Lane> block_, shift_, total_;
  const Matrix<MaskOf<Lane>> masks_;  // for each register, the lanes of X and those of Y
};

}  // namespace conjugant
