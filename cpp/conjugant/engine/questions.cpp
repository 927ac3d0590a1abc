#include "conjugant/engine/questions.hpp"

#include "conjugant/engine/posterior.hpp"

namespace conjugant {

void find_posterior(const Stack& moments, const Prior& prior, const Shape& batch,
                    const PosteriorOutputs& out) {
  const Cost cost{3 * moments.size(), 3.0 * double(moments.size() * moments.cols)};
  for_each_group(batch, cost, [&]<class T>(Group<T>& group) {
    const Input<T> data(group, moments);
    Posterior<T> posterior(group, prior);
    const Index k = out.loc ? prior.k : 0, p = out.loc ? prior.p() : 0;
    const Matrix<T> loc = group.matrix(k, p), row_root = group.matrix(k, k),
                    scale_root = group.matrix(p, p);
    while (group.next()) {
      posterior.load({data.load()});
      const T fault = out.fault || out.log_evidence ? posterior.fault() : T(0.0);
      if (out.fault) group.store(fault, out.fault);
      if (out.log_evidence)
        group.store(T(select(fault < 0.0, posterior.log_evidence(), not_a_number)),
                    out.log_evidence);
      if (out.upper) group.store(posterior.upper(), out.upper);
      if (!out.loc) continue;
      posterior.write_parameters(loc, row_root, scale_root);
      group.store(loc, out.loc);
      group.store(row_root, out.row_root);
      group.store(scale_root, out.scale_root);
      group.store(posterior.row_log_det(), out.row_log_det);
      group.store(posterior.scale_log_det(), out.scale_log_det);
    }
  });
}

void one_step_densities(const Stack& moments, const Prior& prior, const Rows& rows,
                        const Shape& batch, double* out) {
  const Index n = rows.length();
  const Cost cost{moments.size(), 4.0 * double(moments.size() * (moments.cols + n))};
  for_each_group(batch, cost, [&]<class T>(Group<T>& group) {
    const Input<T> data(group, moments);
    Posterior<T> posterior(group, prior);
    RowLoader<T> loader(group, rows, 8);
    while (group.next()) {
      posterior.load({data.load()});
      auto proper = posterior.fault() < 0.0;
      loader.for_each_block([&](Index first, Index length) {
        for (Index row = 0; row < length; ++row) {
          if (first + row > 0 && !all(proper)) proper = proper || posterior.fault() < 0.0;
          const T density = select(proper, posterior.add_row(loader, row), not_a_number);
          for (Index i = 0; i < group.count; ++i)
            out[(group.first + i) * n + first + row] = lane(density, i);
        }
      });
    }
  });
}

}  // namespace conjugant
