#include <nanobind/stl/optional.h>

#include <ulna/ulna.hpp>

#include "arrays.hpp"
#include "records.hpp"
#include "runner.hpp"

namespace ulna::python {
namespace {

using Names = std::vector<std::string>;

nb::tuple arrays_of(const std::vector<Tensor>& tensors) {
  return tuple_of(tensors, [](const Tensor& tensor) { return to_array(tensor); });
}

/// Of a dense array.
Tensor view_of_any(nb::handle array) {
  return view_of(array,
                 to_tensor_info(make_record("TensorInfo", array.attr("dtype"), nb::tuple())).type)
      .value();
}

nb::tuple watch(Runner& self, nb::handle inputs, nb::handle callback, const Names& names) {
  const Runner::Bound bound = self.bind_inputs(inputs);
  const auto show = [callback](const std::string& name, const Tensor& tensor) {
    const Locked gil;
    call_object(callback, name, to_array(tensor.clone()));
  };
  return arrays_of(without_gil([&] { return self.session().watch(bound.tensors, show, names); }));
}

nb::tuple fetch(Runner& self, nb::handle inputs, const Names& names) {
  const Runner::Bound bound = self.bind_inputs(inputs);
  return arrays_of(without_gil([&] { return self.session().fetch(bound.tensors, names); }));
}

nb::object measure(Runner& self, nb::handle inputs, int runs) {
  const Runner::Bound bound = self.bind_inputs(inputs);
  const Session& session = self.session();
  Profile profile;
  const std::string page = without_gil([&] {
    profile.add_preparation(session.preparation_time());
    profile.add_warm_up(session.profile(bound.tensors));
    for (int run = 0; run < runs; ++run) profile.add(session.profile(bound.tensors));
    std::vector<Shape> shapes;
    shapes.reserve(bound.tensors.size());
    for (const Tensor& input : bound.tensors) shapes.push_back(input.shape());
    return profile.to_html(session, shapes);
  });
  return to_record(profile, page);
}

/// The record, and the reproducer's inputs. Its model is saved to `path`, unless that is None.
nb::tuple compare_with(Runner& self, nb::handle inputs, const Names& against,
                       std::optional<double> relative, int steps,
                       const std::optional<std::filesystem::path>& path) {
  const Runner::Bound bound = self.bind_inputs(inputs);
  const Session& session = self.session();
  const Comparison comparison = without_gil([&] {
    return compare(session.model(), bound.tensors, session.options(), against, {relative, steps});
  });
  if (!comparison.reproducer || !path) return nb::make_tuple(to_record(comparison), nb::tuple());
  save(comparison.reproducer->model, *path);
  return nb::make_tuple(to_record(comparison), arrays_of(comparison.reproducer->inputs));
}

void save_to(Runner& self, const std::filesystem::path& path) {
  without_gil([&] { save(self.session().model(), path, self.session().options()); });
}

void set_state(Runner& self, const nb::list& arrays) {
  std::vector<Tensor> state;
  for (const nb::handle array : arrays) state.push_back(view_of_any(array));
  without_gil([&] { self.session().set_state(state); });
}

}  // namespace

void define_tools(nb::module_& module, nb::class_<Runner>& runner) {
  using namespace nb::literals;
  runner.def("_watch", watch)
      .def("_fetch", fetch)
      .def("_measure", measure)
      .def("_compare", compare_with, "inputs"_a, "against"_a, "relative"_a.none(), "steps"_a,
           "path"_a.none())
      .def("_save", save_to)
      .def("_set_state", set_state)
      .def("_content",
           [](Runner& self) {
             const std::span<const std::byte> content =
                 without_gil([&] { return self.session().model().content(); });
             return nb::bytes(content.data(), content.size());
           })
      .def("_digest", [](Runner& self) { return self.session().model().digest(); })
      .def(
          "state",
          [](Runner& self) {
            return arrays_of(without_gil([&] { return self.session().state(); }));
          },
          "A copy of the model's state, for `set_state` on any session of the same model.")
      .def_prop_ro("tensor_names",
                   [](Runner& self) { return tuple_of(self.session().model().tensor_names()); })
      .def_prop_ro("tensors",
                   [](Runner& self) { return to_records(self.session().model().tensors()); })
      .def_prop_ro("metadata",
                   [](Runner& self) { return to_record(self.session().model().metadata()); });
  module.def(
      "difference",
      [](nb::handle actual, nb::handle expected, std::optional<double> relative, int steps) {
        return to_record(difference(view_of_any(actual), view_of_any(expected), {relative, steps}));
      },
      "actual"_a, "expected"_a, "relative"_a.none(), "steps"_a);
}

}  // namespace ulna::python
