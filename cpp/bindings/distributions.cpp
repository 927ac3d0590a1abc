#include "bindings/holder.hpp"
#include "conjugant/distributions/conjugate_prior.hpp"
#include "conjugant/distributions/matrices.hpp"
#include "conjugant/distributions/scalars.hpp"
#include "conjugant/distributions/tails.hpp"
#include "conjugant/distributions/wishart.hpp"
#include "conjugant/runtime/errors.hpp"

namespace conjugant::bindings {
namespace {

Shape draws_shape(py::handle size, const Shape& batch) {
  Shape shape = shape_of(size);
  shape.insert(shape.end(), batch.begin(), batch.end());
  return shape;
}

// Any family of single arrays, behind one Python class.
class Kernel {
 public:
  Kernel(Shape batch, Shape event, py::tuple owners)
      : batch_(std::move(batch)), event_(std::move(event)), owners_(std::move(owners)) {}
  virtual ~Kernel() = default;

  py::object logpdf(py::handle x) const {
    const Argument points(x, int(event_.size()), "x");
    const Shape shape =
        broadcast({{"x", points.with_event(event_).stack.batch}, {"the distribution", batch_}});
    const Output out(shape);
    run(item_count(shape) * item_count(event_), [&] { score(points.stack, shape, out.data); });
    return out.result();
  }

  py::object sample(py::handle size, Key key) const {
    const Shape shape = draws_shape(size, batch_);
    const Output out(shape, event_);
    run(item_count(shape) * item_count(event_), [&] { draw(key, shape, out.data); });
    return out.result();
  }

  py::tuple batch_shape() const { return to_tuple(batch_); }
  py::tuple event_shape() const { return to_tuple(event_); }

 private:
  virtual void score(const Stack& x, const Shape& shape, double* out) const = 0;
  virtual void draw(Key key, const Shape& shape, double* out) const = 0;

  const Shape batch_, event_;
  const py::tuple owners_;
};

template <class Family, class... Owners>
std::unique_ptr<Kernel> make_kernel(Family family, Shape event, const Owners&... owners) {
  struct Of : Kernel {
    Of(Family&& f, Shape event, py::tuple owners)
        : Kernel(f.batch, std::move(event), std::move(owners)), family(std::move(f)) {}
    void score(const Stack& x, const Shape& shape, double* out) const override {
      family.logpdf(x, shape, out);
    }
    void draw(Key key, const Shape& shape, double* out) const override {
      family.sample(key, shape, out);
    }
    const Family family;
  };
  return std::make_unique<Of>(std::move(family), std::move(event), py::make_tuple(owners...));
}

Stack scalars(Array array) { return stack_of(array, 0); }
const Covariance& factor_of(py::handle factor) {
  return factor.cast<const Held<Covariance>&>().value;
}

// The factor, which must match `length` entries of the location.
const Covariance& factor_of(py::handle factor, const char* name, Index length, const char* loc_name,
                            const char* unit) {
  const Covariance& covariance = factor_of(factor);
  if (covariance.size() != length)
    fail(name, " is ", covariance.size(), " × ", covariance.size(), ", but ", loc_name, " has ",
         length, " ", unit);
  return covariance;
}

LocationScale vector_map(Array loc, py::handle scale, const char* loc_name,
                         const char* scale_name) {
  const Stack stack = stack_of(loc, 1);
  LocationScale map{stack, factor_of(scale, scale_name, stack.rows, loc_name, "entries"),
                    std::nullopt};
  broadcast({{loc_name, stack.batch}, {scale_name, map.rows.batch()}});
  return map;
}

LocationScale matrix_map(Array loc, py::handle rows, py::handle cols, const char* loc_name,
                         const char* row_name, const char* col_name) {
  const Stack stack = stack_of(loc, 2);
  LocationScale map{stack, factor_of(rows, row_name, stack.rows, loc_name, "rows"),
                    factor_of(cols, col_name, stack.cols, loc_name, "columns")};
  broadcast({{loc_name, stack.batch}, {row_name, map.rows.batch()}, {col_name, map.cols->batch()}});
  return map;
}

void bind_families(py::module_& module) {
  module.def("normal", [](Array mean, Array sd) {
    return make_kernel(Normal(scalars(mean), scalars(sd)), {}, mean, sd);
  });
  module.def("student_t", [](Array df, Array loc, Array scale) {
    return make_kernel(StudentT(scalars(df), scalars(loc), scalars(scale)), {}, df, loc, scale);
  });
  module.def("gamma", [](Array a, Array theta, int link) {
    return make_kernel(Gamma(scalars(a), scalars(theta), Gamma::Link(link)), {}, a, theta);
  });
  module.def("generalized_beta", [](Array a, Array b, Array low, Array high) {
    return make_kernel(GeneralizedBeta(scalars(a), scalars(b), scalars(low), scalars(high)), {}, a,
                       b, low, high);
  });
  module.def("uniform", [](Array low, Array high) {
    return make_kernel(Uniform(scalars(low), scalars(high)), {}, low, high);
  });
  module.def("multivariate_normal", [](Array mean, py::handle cov) {
    const auto map = vector_map(mean, cov, "mean", "cov");
    return make_kernel(MatrixNormal(map), {map.loc.rows}, mean, cov);
  });
  module.def("multivariate_t", [](Array df, Array loc, py::handle scale) {
    const auto map = vector_map(loc, scale, "loc", "scale");
    return make_kernel(MultivariateT(scalars(df), map), {map.loc.rows}, df, loc, scale);
  });
  module.def("matrix_normal", [](Array mean, py::handle rows, py::handle cols) {
    const auto map = matrix_map(mean, rows, cols, "mean", "row_cov", "col_cov");
    return make_kernel(MatrixNormal(map), {map.loc.rows, map.loc.cols}, mean, rows, cols);
  });
  module.def("matrix_t", [](Array df, Array loc, py::handle rows, py::handle cols) {
    const auto map = matrix_map(loc, rows, cols, "loc", "row_scale", "col_scale");
    return make_kernel(MatrixT(scalars(df), map), {map.loc.rows, map.loc.cols}, df, loc, rows,
                       cols);
  });
  module.def("wishart", [](Array df, py::handle scale, bool inverse, bool in_cholesky_form) {
    const Covariance& factor = factor_of(scale);
    return make_kernel(Wishart(scalars(df), factor, inverse, in_cholesky_form),
                       {factor.size(), factor.size()}, df, scale);
  });
}

void bind_conjugate_prior(py::module_& module) {
  using Joint = Held<ConjugatePrior>;
  py::class_<Joint>(module, "JointKernel")
      .def(py::init([](Array loc, py::handle rows, Array df, py::handle scale) {
        const auto map = matrix_map(loc, rows, scale, "loc", "row_cov", "scale");
        return Joint{{map.loc, map.rows, scalars(df), *map.cols},
                     py::make_tuple(loc, rows, df, scale)};
      }))
      .def("batch_shape", [](const Joint& self) { return to_tuple(self.value.batch); })
      .def("logpdf",
           [](const Joint& self, py::handle coef, py::handle cov) {
             const Index k = self.value.map.loc.rows, p = self.value.map.loc.cols;
             const Argument first(coef, 2, "coef"), second(cov, 2, "cov");
             const Shape shape =
                 broadcast({{"the first part", first.with_event({k, p}).stack.batch},
                            {"the second", second.with_event({p, p}).stack.batch},
                            {"the distribution", self.value.batch}});
             const Output out(shape);
             run(item_count(shape) * (k + p) * p,
                 [&] { self.value.logpdf(first.stack, second.stack, shape, out.data); });
             return out.result();
           })
      .def("sample", [](const Joint& self, py::handle size, Key key) {
        const Index k = self.value.map.loc.rows, p = self.value.map.loc.cols;
        const Shape shape = draws_shape(size, self.value.batch);
        const Output coef(shape, {k, p}), cov(shape, {p, p});
        require_memory(double(item_count(shape)) * double((k + p) * p));
        run(item_count(shape) * (k + p) * p,
            [&] { self.value.sample(key, shape, coef.data, cov.data); });
        return py::make_tuple(coef.array, cov.array);
      });
}

// Binds a function of broadcast scalars.
template <class... Stacks>
void bind_tail(py::module_& module, const char* name,
               void (*function)(const Shape&, double*, const Stacks&...)) {
  module.def(name, [function](std::conditional_t<true, py::handle, Stacks>... values) {
    return [&](const auto&... arguments) {
      const Shape batch = broadcast({NamedShape{"an argument", arguments.stack.batch}...});
      const Output out(batch);
      run(10 * item_count(batch), [&] { function(batch, out.data, arguments.stack...); });
      return out.result();
    }(Argument(values, 0, "an argument")...);
  });
}

}  // namespace

void bind_distributions(py::module_& module) {
  py::class_<Kernel>(module, "Kernel")
      .def("logpdf", &Kernel::logpdf)
      .def("sample", &Kernel::sample)
      .def("batch_shape", &Kernel::batch_shape)
      .def("event_shape", &Kernel::event_shape);
  bind_families(module);
  bind_conjugate_prior(module);
  bind_tail(module, "gamma_cdf", gamma_cdf);
  bind_tail(module, "gamma_survival", gamma_survival);
  bind_tail(module, "gamma_quantile", gamma_quantile);
  bind_tail(module, "beta_cdf", beta_cdf);
  bind_tail(module, "beta_odds", beta_odds);
  bind_tail(module, "student_cdf", student_cdf);
  bind_tail(module, "student_quantile", student_quantile);
}

}  // namespace conjugant::bindings
