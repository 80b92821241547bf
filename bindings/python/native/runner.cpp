#include "runner.hpp"

#include <nanobind/stl/array.h>

#include "arrays.hpp"
#include "records.hpp"

namespace ulna::python {
namespace {

/// The values of a list, a tuple or a dict keyed by `names`. Short or long if it is anything else.
std::vector<nb::object> plain_items(nb::handle values, const std::vector<nb::object>& names) {
  std::vector<nb::object> items;
  items.reserve(names.size());
  PyObject* container = values.ptr();
  if (PyList_CheckExact(container) || PyTuple_CheckExact(container)) {
    const auto item_at = PyList_CheckExact(container) ? PyList_GetItem : PyTuple_GetItem;
    for (Py_ssize_t i = 0; i < Py_SIZE(container); ++i) {
      items.push_back(nb::borrow(item_at(container, i)));
    }
  } else if (PyDict_CheckExact(container) && PyDict_Size(container) == std::ssize(names)) {
    for (const nb::object& name : names) {
      PyObject* item = PyDict_GetItem(container, name.ptr());
      if (item != nullptr) items.push_back(nb::borrow(item));
    }
  }
  return items;
}

/// Unlike `PyMapping_Check`, which arrays pass.
bool is_mapping(nb::handle object) {
  if (PyDict_Check(object.ptr())) return true;
  // Arrays are by far the most common, and are spared the call into Python.
  if (PyObject_CheckBuffer(object.ptr()) != 0) return false;
  return unless_exiting([&] {
    return nb::isinstance(object, nb::module_::import_("collections.abc").attr("Mapping"));
  });
}

/// From what `as_data` gives.
Datum to_datum(nb::handle value, const TensorSpec& spec) {
  const auto view = [&](nb::handle array) { return view_of(array, spec.info.type).value(); };
  if (value.is_none()) return {};
  if (spec.container == Container::tensor) return view(value);
  if (spec.container == Container::map)
    return TensorMap{view_of(value[0], spec.key_type).value(), view(value[1])};
  std::vector<Tensor> items;
  for (const nb::handle item : value) items.push_back(view(item));
  return items;
}

nb::object from_datum(Datum datum) {
  if (auto* tensor = std::get_if<Tensor>(&datum)) return to_array(std::move(*tensor));
  if (const auto* map = std::get_if<TensorMap>(&datum))
    return call("ulna._containers", "of_map", to_array(map->keys), to_array(map->values));
  if (const auto* items = std::get_if<std::vector<Tensor>>(&datum))
    return nb::list(tuple_of(*items, to_array));
  return nb::none();
}

}  // namespace

Runner::Side::Side(Role side_role, std::span<const TensorSpec> side_specs)
    : role(side_role), specs(side_specs), records(to_records(side_specs)) {
  for (const nb::handle record : records) names.push_back(record.attr("name"));
}

Runner::Runner(Session session)
    : session_(std::move(session)),
      inputs_(Role::input, session_.model().inputs()),
      outputs_(Role::output, session_.model().outputs()) {
  for (const Side* side : {&inputs_, &outputs_}) {
    for (const TensorSpec& spec : side->specs)
      has_containers_ |= spec.container != Container::tensor || spec.is_optional;
  }
}

std::vector<nb::object> Runner::in_order(const Side& side, nb::handle values) {
  std::vector<nb::object> items = plain_items(values, side.names);
  if (!items.empty() && items.size() == side.names.size()) return items;
  const char* role = side.role == Role::input ? "input" : "output";
  return plain_items(call("ulna._arrays", "in_order", values, side.records, role), side.names);
}

Runner::Bound Runner::bind(const Side& side, nb::handle values) {
  Bound bound{.objects = in_order(side, values)};
  bound.tensors.reserve(bound.objects.size());
  for (size_t i = 0; i < bound.objects.size(); ++i) {
    const DataType type = side.specs[i].info.type;
    std::optional<Tensor> view = view_of(bound.objects[i], type);
    if (!view || (side.role == Role::output && !view->writable())) {
      const char* convert = side.role == Role::input ? "as_input" : "as_output";
      bound.converted.push_back(call("ulna._arrays", convert, bound.objects[i], side.records[i]));
      view = view_of(bound.converted.back(), type);
    }
    bound.tensors.push_back(std::move(view).value());
  }
  return bound;
}

std::vector<nb::object> Runner::results_of_any(nb::handle inputs) const {
  // This keeps the arrays alive.
  const nb::object given = call("ulna._containers", "as_data", inputs, inputs_.records);
  std::vector<Datum> data;
  for (const nb::handle value : given) data.push_back(to_datum(value, inputs_.specs[data.size()]));
  data = without_gil([&] { return session_.run_any(data); });
  std::vector<nb::object> values;
  values.reserve(data.size());
  for (Datum& datum : data) values.push_back(from_datum(std::move(datum)));
  return values;
}

std::vector<nb::object> Runner::results(nb::handle inputs, nb::handle out) const {
  if (has_containers_ && out.is_none()) return results_of_any(inputs);
  const Bound sources = bind(inputs_, inputs);
  if (!out.is_none()) {
    Bound targets = bind(outputs_, out);
    without_gil([&] { session_.run_into(sources.tensors, targets.tensors); });
    return std::move(targets.objects);
  }

  std::vector<Tensor> outputs = without_gil([&] { return session_.run(sources.tensors); });
  std::vector<nb::object> arrays;
  arrays.reserve(outputs.size());
  for (Tensor& output : outputs) arrays.push_back(to_array(std::move(output)));
  return arrays;
}

nb::dict Runner::run(nb::handle inputs, nb::handle out) const {
  const std::vector<nb::object> arrays = results(inputs, out);
  nb::dict named;
  for (size_t i = 0; i < arrays.size(); ++i) named[outputs_.names[i]] = arrays[i];
  return named;
}

nb::object Runner::call_with(const nb::args& inputs, nb::handle out) const {
  const bool by_name = inputs.size() == 1 && is_mapping(inputs[0]);
  const std::vector<nb::object> arrays = results(by_name ? inputs[0] : nb::handle(inputs), out);
  if (arrays.size() == 1) return arrays.front();
  return tuple_of(arrays);
}

std::vector<GlOperand> Runner::bind_gl(const Side& side, const nb::list& items) {
  std::vector<GlOperand> operands;
  for (const nb::handle item : items) {
    if (!nb::isinstance<nb::tuple>(item)) {
      operands.emplace_back(view_of(item, side.specs[operands.size()].info.type).value());
    } else if (nb::len(item) == 2) {
      operands.emplace_back(GlBuffer{nb::cast<uint32_t>(item[0]), nb::cast<size_t>(item[1])});
    } else {
      using Channels = std::array<float, 4>;
      operands.emplace_back(GlTexture{nb::cast<uint32_t>(item[0]), nb::cast<Channels>(item[1]),
                                      nb::cast<Channels>(item[2]), nb::cast<bool>(item[3]),
                                      nb::cast<bool>(item[4])});
    }
  }
  return operands;
}

nb::tuple Runner::run_gl(const nb::list& inputs, const nb::list& outputs) const {
  const std::vector<GlOperand> sources = bind_gl(inputs_, inputs);
  const std::vector<GlOperand> targets = bind_gl(outputs_, outputs);
  if (!targets.empty()) {
    without_gil([&] { session_.run_gl_into(sources, targets); });
    return {};
  }
  return tuple_of(without_gil([&] { return session_.run_gl(sources); }),
                  [](const Tensor& output) { return to_array(output); });
}

nb::tuple Runner::profile(nb::handle inputs) const {
  const Bound sources = bind(inputs_, inputs);
  return to_records(without_gil([&] { return session_.profile(sources.tensors); }));
}

}  // namespace ulna::python
