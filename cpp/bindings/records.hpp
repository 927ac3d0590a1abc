// Typed records: a C++ struct as an immutable Python class, with the same names for its fields.
#pragma once

#include "bindings/arrays.hpp"
#include "conjugant/math/eigen.hpp"

#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

namespace conjugant::bindings {

using Doubles = py::array_t<double, py::array::c_style | py::array::forcecast>;

// A copy of a matrix, or of a vector as one column.
inline MatrixXd to_eigen(py::handle value) {
  const auto array = value.cast<Doubles>();
  if (array.ndim() < 1 || array.ndim() > 2) throw py::cast_error();
  MatrixXd result(array.shape(0), array.ndim() > 1 ? array.shape(1) : 1);
  copy(Matrix<const double>{array.data(), result.rows(), result.cols(), result.cols(), 1},
       view_of(result));
  return result;
}

}  // namespace conjugant::bindings

// Eigen's matrices and vectors cross as copies.
template <int Cols>
struct pybind11::detail::type_caster<Eigen::Matrix<double, Eigen::Dynamic, Cols>> {
  using Value = Eigen::Matrix<double, Eigen::Dynamic, Cols>;
  PYBIND11_TYPE_CASTER(Value, const_name("numpy.ndarray"));

  bool load(handle given, bool) {
    if (!isinstance<array>(given) || given.cast<array>().ndim() != (Cols == 1 ? 1 : 2))
      return false;
    value = conjugant::bindings::to_eigen(given);
    return true;
  }
  static handle cast(const Value& a, return_value_policy, handle) {
    using namespace conjugant;
    bindings::Output out(Cols == 1 ? Shape{a.rows()} : Shape{a.rows(), a.cols()});
    copy(conjugant::Matrix<const double>{a.data(), a.rows(), a.cols(), 1, a.rows()},
         conjugant::Matrix<double>{out.data, a.rows(), a.cols(), a.cols(), 1});
    return out.array.release();
  }
};

namespace conjugant::bindings {

// Binds a struct whose constructor takes its fields by keyword, as does `replace`, which gives a
// changed copy. A field that is unknown, missing or of the wrong type is a TypeError.
template <class Struct, class... Bases>
class Record {
 public:
  Record(py::module_& module, const char* name) : type_(module, name) {
    type_.def(py::init([fields = fields_](const py::kwargs& given) {
      for (const auto& [name, field] : *fields)
        if (field.is_needed && !given.contains(name)) throw py::type_error(name + " is missing");
      return with(*fields, Struct{}, given);
    }));
    type_.def("replace", [fields = fields_](const Struct& self, const py::kwargs& given) {
      return with(*fields, self, given);
    });
  }

  template <class T>
  Record& field(const char* name, T Struct::* member, bool is_needed = true) {
    type_.def_property_readonly(name, [member](const Struct& self) { return self.*member; });
    (*fields_)[name] = {
        [member](Struct& self, py::handle value) { self.*member = converted<T>(value); },
        is_needed};
    return *this;
  }
  // One that may be left at the struct's default.
  template <class T>
  Record& optional(const char* name, T Struct::* member) {
    return field(name, member, false);
  }

 private:
  struct Field {
    std::function<void(Struct&, py::handle)> set;
    bool is_needed;
  };
  using Fields = std::map<std::string, Field>;

  // GCC warns falsely of an uninitialised value in pybind11's own conversion of an enum.
  template <class T>
  static T converted(py::handle value) {
    if constexpr (std::is_enum_v<T>) {
      if (!py::isinstance<T>(value)) throw py::cast_error();
      return T(value.attr("value").cast<int>());
    } else {
      return value.cast<T>();
    }
  }

  static Struct with(const Fields& fields, Struct record, const py::kwargs& given) {
    for (const auto& [key, value] : given) {
      const std::string name = py::str(key);
      if (!fields.contains(name)) throw py::type_error("there is no field " + name);
      try {
        fields.at(name).set(record, value);
      } catch (const py::cast_error&) {
        throw py::type_error(name + " has the wrong type");
      }
    }
    return record;
  }

  const std::shared_ptr<Fields> fields_ = std::make_shared<Fields>();
  py::class_<Struct, Bases..., py::smart_holder> type_;
};

}  // namespace conjugant::bindings
