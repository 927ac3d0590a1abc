// The block of a regression's missing responses. It keeps the cross-products up to date.
#pragma once

#include "conjugant/sampling/cross_products.hpp"
#include "conjugant/sampling/missing_entries.hpp"

namespace conjugant {

// The r rows that have missing responses, of a single data set. Z holds a first guess for each.
struct MissingResponses {
  Matrix<const double> is_missing;  // r × p
  Matrix<const double> pulls;       // (pieces · r) × (k + p): these rows of each Aⱼ Z
  // The entries of all Aⱼ between these rows, sorted by row. A column from r on is a running sum of
  // several rows' moves, so that a group of m rows needs m links and not m².
  struct Link {
    double row, column, piece, value;
    double share;  // of the row's move in the column's
  };
  std::span<const Link> links;

  // The r rows and the running sums.
  Index columns() const {
    Index total = is_missing.rows;
    for (const Link& link : links) total = std::max(total, Index(link.column) + 1);
    return total;
  }

  Index count() const {
    return std::count(is_missing.data, is_missing.data + is_missing.size(), 1.0);
  }
};

template <class T>
class Imputer {
 public:
  Imputer(Group<T>& group, const MissingResponses& missing, const CrossProducts<T>& data)
      : missing_(missing),
        data_(data),
        entries_(group.arena, data.p),
        moves_(group.matrix(missing.columns(), data.p)),
        listed_(group.matrix(missing.count())),
        pull_(group.matrix(data.p)),
        first_grams_(group.matrix(data.grams.values.rows, data.k + data.p)) {}

  // After the cross-products have been loaded.
  void start() const {
    fill(moves_, 0.0);
    copy(data_.grams.values, first_grams_);
  }

  // The missing entries of each row in turn, given everything else.
  void update(Stream<T>& stream, const Matrix<T>& theta, const Matrix<T>& noise_precision) {
    const Index rows = missing_.is_missing.rows, k = data_.k, p = data_.p;
    auto link = missing_.links.begin();
    for (Index i = 0; i < rows; ++i) {
      if (i % 1024 == 1023) check_interrupt();
      T diagonal = 0.0;
      fill(pull_, 0.0);
      for (Index s = 0; s < data_.pieces; ++s) {
        const double* const h = &missing_.pulls(s * rows + i, 0);
        for (Index j = 0; j < p; ++j) {
          T residual = h[k + j];
          for (Index l = 0; l < k; ++l) residual -= h[l] * theta(l, j);
          pull_[j] += data_.weights[s] * residual;
        }
      }
      const auto first_link = link;
      for (; link != missing_.links.end() && Index(link->row) == i; ++link) {
        const T entry = data_.weights[Index(link->piece)] * link->value;
        diagonal += entry * link->share;
        for (Index j = 0; j < p; ++j) pull_[j] += entry * moves_(Index(link->column), j);
      }
      const auto move = [&](Index j, const T& change) {
        moves_(i, j) += change;
        for (const auto& each : std::span(first_link, link))
          if (Index(each.column) >= rows) moves_(Index(each.column), j) += each.share * change;
      };
      entries_.update(stream, &missing_.is_missing(i, 0), pull_.data, diagonal, noise_precision,
                      move);
    }
    refresh_grams();
  }

  // How far each missing response lies from its first guess, in row-major order.
  const Matrix<T>& moves() const {
    T* to = listed_.data;
    for (Index e = 0; e < missing_.is_missing.size(); ++e)
      if (missing_.is_missing[e] != 0) *to++ = moves_[e];
    return listed_;
  }

 private:
  // (Z + Δ)' A (Z + Δ), where Δ holds the moves. The block below G_xx is never read.
  void refresh_grams() const {
    const Index rows = missing_.is_missing.rows, k = data_.k, p = data_.p;
    copy(first_grams_, data_.grams.values);
    for (Index s = 0; s < data_.pieces; ++s) {
      const Matrix<T> g = data_.gram_of(s);
      for (Index i = 0; i < rows; ++i) {
        const double* const h = &missing_.pulls(s * rows + i, 0);
        for (Index j = 0; j < p; ++j) {
          if (missing_.is_missing(i, j) == 0) continue;
          for (Index l = 0; l < k + p; ++l) g(l, k + j) += h[l] * moves_(i, j);
          for (Index l = k; l < k + p; ++l) g(k + j, l) += h[l] * moves_(i, j);
        }
      }
    }
    for (const auto& link : missing_.links) {
      const Matrix<T> yy = data_.gram_of(Index(link.piece)).block(k, k, p, p);
      for_each_entry(yy, [&](Index a, Index b) {
        yy(a, b) += link.value * moves_(Index(link.row), a) * moves_(Index(link.column), b);
      });
    }
  }

  const MissingResponses& missing_;
  const CrossProducts<T>& data_;
  MissingEntries<T> entries_;
  const Matrix<T> moves_, listed_, pull_, first_grams_;
};

}  // namespace conjugant
