// The room model. Spectra and other fields stay in the core between the stages.
#include "bindings/chains.hpp"
#include "conjugant/rooms/gibbs.hpp"
#include "conjugant/rooms/mixture.hpp"
#include "conjugant/rooms/sharpen.hpp"
#include "conjugant/rooms/talkers.hpp"

#include <pybind11/complex.h>

namespace conjugant::bindings {
namespace {

using namespace rooms;
using Spectra = py::array_t<std::complex<double>, py::array::c_style | py::array::forcecast>;
using WithoutGil = py::call_guard<LongCall>;

Field new_field(Index bins, Index rows, Index width) {
  require_memory(double(bins) * double(rows * width));
  return {bins, rows, width};
}

void bind_fields(py::module_& module) {
  py::class_<Field, py::smart_holder>(module, "Field")
      .def(py::init(&new_field))
      .def_readonly("bins", &Field::bins)
      .def_readonly("rows", &Field::rows)
      .def_readonly("width", &Field::width)
      .def_static("of",
                  [](const Doubles& values) {
                    Field field = new_field(values.shape(0), values.shape(1), values.shape(2));
                    field.assign(values.data());
                    return field;
                  })
      .def_static("repeating",
                  [](Index bins, const Doubles& values) {
                    Field field = new_field(bins, values.shape(0), values.shape(1));
                    field.assign_to_each_bin(values.data());
                    return field;
                  })
      .def("values",
           [](const Field& field) {
             const Output out({field.bins, field.rows, field.width});
             double* next = out.data;
             for (Index bin = 0; bin < field.bins; ++bin)
               for (Index e = 0; e < field.rows * field.width; ++e) *next++ = field.value(bin, e);
             return out.array;
           })
      .def("write_spectra",
           [](Field& field, Index first_row, const Spectra& spectra) {
             field.write_spectra(first_row, spectra.shape(1), spectra.shape(2), spectra.data());
           })
      .def("read_spectra", [](const Field& field, Index first_row, Index count) {
        Spectra spectra({field.width / 2, count, field.bins});
        field.read_spectra(first_row, count, spectra.mutable_data());
        return spectra;
      });
  // It takes the spectra over, so Python cannot use them afterwards.
  py::class_<Sound>(module, "Sound")
      .def(py::init([](std::unique_ptr<Field> spectra, Index reach) {
        const LongCall call;
        return std::make_unique<Sound>(std::move(*spectra), reach);
      }))
      .def_readonly("x", &Sound::x)
      .def("cell_energies", &Sound::cell_energies);
  module.attr("cell_bins") = cell_bins;
  module.attr("most_microphones") = most_microphones;
}

void bind_start(py::module_& module) {
  py::class_<Directions>(module, "Directions")
      .def(py::init([](const Sound& sound, Index first_bin, Index end_bin) {
             const LongCall call;
             return std::make_unique<Directions>(sound, first_bin, end_bin);
           }),
           py::keep_alive<1, 2>())
      .def("onsets", &Directions::onsets)
      .def("likeness", &Directions::likeness, WithoutGil())
      .def("distances", &Directions::distances, WithoutGil());
  module.def("cross_phases", cross_phases, WithoutGil());
  module.def("direct_paths", direct_paths, WithoutGil());
  Record<MixturePass>(module, "MixturePass")
      .field("half_powers", &MixturePass::half_powers)
      .field("reach", &MixturePass::reach)
      .field("on_onsets", &MixturePass::on_onsets);
  Record<MixturePlan>(module, "MixturePlan")
      .field("passes", &MixturePlan::passes)
      .field("prior_frames", &MixturePlan::prior_frames);
  py::class_<Mixture>(module, "Mixture")
      .def_readonly("covariances", &Mixture::covariances)
      .def_readonly("shares", &Mixture::shares)
      .def_readonly("activity", &Mixture::activity);
  module.def("fit_mixture", fit_mixture, WithoutGil());
  module.def("shared_out", shared_out, WithoutGil());
}

void bind_model(py::module_& module) {
  py::class_<RoomState>(module, "RoomState")
      .def(py::init([](const Field& covariances, const Field& powers) {
        return RoomState{covariances.copy(), powers.copy()};
      }))
      .def_readonly("covariances", &RoomState::covariances)
      .def_readonly("powers", &RoomState::powers);
  Record<ClimbPlan>(module, "ClimbPlan")
      .field("passes", &ClimbPlan::passes)
      .field("shape", &ClimbPlan::shape)
      .field("reach", &ClimbPlan::reach)
      .field("prior_frames", &ClimbPlan::prior_frames);
  module.def(
      "fit_room",
      [](const Sound& sound, const Field& rough, const Field* covariances, const ClimbPlan& plan) {
        RoomState state = start_room(sound, rough, covariances);
        climb(sound, state, plan);
        return state;
      },
      WithoutGil());
  module.def("precision_weighted", precision_weighted, WithoutGil());
  module.def("images", images, WithoutGil());
  module.def("room_energies", energies);
  module.def("overlaps", overlaps, WithoutGil());
  module.def("sharpen", sharpen, WithoutGil());
  Record<RoomPrior>(module, "RoomPrior")
      .field("shape", &RoomPrior::shape)
      .field("frames", &RoomPrior::frames);
  py::class_<RoomPosterior>(module, "RoomPosterior")
      .def_readonly("means", &RoomPosterior::means)
      .def_readonly("variances", &RoomPosterior::variances)
      .def_readonly("between_chains", &RoomPosterior::between_chains)
      .def_readonly("energies", &RoomPosterior::energies)
      .def_readonly("last", &RoomPosterior::last);
  module.def("sample_room", [](const Field& x, const RoomState& centres, const RoomState& start,
                               const RoomPrior& prior, py::handle plan) {
    Run run(plan, x.packs);
    return run([&] { return sample_room(x, centres, start, prior, run.schedule); });
  });
}

}  // namespace

void bind_rooms(py::module_& module) {
  bind_fields(module);
  bind_start(module);
  bind_model(module);
}

}  // namespace conjugant::bindings
