#include "conjugant/engine/projection.hpp"

#include "conjugant/engine/row_density.hpp"

namespace conjugant {

void project_rows(const Projection& projection, const Stack& one, const Stack& x, const Stack& y,
                  const std::optional<Covariance>& noise, const Shape& batch,
                  const Projected& out) {
  const Index q = x.rows, p = y.rows, k = projection.design.size();
  const Index own = projection.design.workspace() ? k * (k + p) : 0;
  const Cost cost{k + p + own + (noise ? noise->workspace() : 0),
                  double(k * (k / 2 + p)) + (noise ? noise->operations(1) : 0), true};
  for_each_group(batch, cost, [&]<class T>(Group<T>& group) {
    CovarianceFactor<T> design(group, projection.design);
    std::optional<CovarianceFactor<T>> spread;
    if (noise) spread.emplace(group, *noise);
    MatrixParameter<T> gains(group, projection.gain), shifts(group, projection.shift);
    ScalarParameter<T> ones(group, one);
    const Reader predictors(x, batch);
    const Input<T> responses(group, y);
    const Matrix<T> row = group.matrix(1 + q), white = row.block(1 + q - k, 0, k, 1);
    while (group.next()) {
      const T constant = row[0] = ones.load();
      if (q > 0) predictors.load(group.first, group.count, &row[1]);
      const Matrix<T> excess = responses.load();
      shifts.visit([&](const auto& shift) CONJUGANT_LAMBDA {
        for (Index j = 1; j <= q; ++j) row[j] -= constant * shift[j];
        for (Index j = 0; j < p; ++j) excess[j] = constant * shift[1 + q + j] - excess[j];
      });
      design.whiten(white);
      gains.visit([&](const auto& gain) CONJUGANT_LAMBDA {
        for (Index j = 0; j < p; ++j) excess[j] += dot(white.data, &gain(j, 0), k);
      });
      group.store(squared_norm(white), out.leverage);
      if (out.white) group.store(white, out.white);
      if (out.excess) group.store(excess, out.excess);
      if (!spread) continue;
      spread->whiten(excess);
      group.store(squared_norm(excess), out.distance);
    }
  });
}

void leave_rows_out(const FittedRows& rows, const Shape& batch, double* density,
                    double* share_kept) {
  for_each_scalar_group(batch, [&]<class T>(Group<T>& group) {
    ScalarParameter<T> leverages(group, rows.leverage), distances(group, rows.distance),
        weights(group, rows.weights), log_dets(group, rows.log_det),
        dfs(group, rows.df ? *rows.df : rows.weights);
    std::optional<StudentRowDensity<T>> student;
    while (group.next()) {
      // Without the row, |Vₙ⁻¹| shrinks by the factor `kept`, and |Ψₙ| by 1 - `distance`.
      const T weight = weights.load(), kept = 1.0 - weight * leverages.load();
      const T distance = weight * distances.load() / kept, log_v = -log<T>(weight * kept);
      if (!rows.df) {
        group.store(normal_row_density<T>(rows.p, log_v, distance, log_dets.load()), density);
        group.store(kept, share_kept);
        continue;
      }
      const T df = dfs.load() - 1.0;
      if (!student || any(student->df() != df)) student.emplace(rows.p, df);
      group.store((*student)(log_v, -log1p<T>(-distance), log_dets.load()), density);
      group.store(T(select(df > double(rows.p - 1), kept * (1.0 - distance), 0.0)), share_kept);
    }
  });
}

}  // namespace conjugant
