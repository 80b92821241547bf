#include "loading.hpp"

#include <algorithm>
#include <chrono>

#include "arrays.hpp"
#include "base/enum_names.hpp"

namespace ulna::python {
namespace {

/// Python code may keep an array for as long as it likes, so it never gets the arena's memory.
nb::object copy_to_array(const Tensor& tensor) {
  return to_array(tensor.clone());
}

nb::object attributes_record(const CustomAttributes& attributes) {
  nb::dict values;
  for (const auto& [name, tensor] : attributes.tensors) {
    values[nb::cast(name)] = copy_to_array(tensor);
  }
  for (const auto& [name, text] : attributes.strings) values[nb::cast(name)] = text;
  return call("ulna._types", "CustomAttributes", values,
              nb::bytes(attributes.raw.data(), attributes.raw.size()));
}

/// `adapter` is a `ulna._custom.Adapter`, which checks what the user's functions return.
CustomOperator to_custom_operator(nb::handle adapter) {
  const auto describe = [adapter](std::span<const TensorInfo> inputs,
                                  const CustomAttributes& attributes) {
    const Locked gil;
    const nb::tuple given =
        tuple_of(inputs, [](const TensorInfo& info) { return to_python(info); });
    const nb::object infos =
        call_object(adapter.attr("describe"), given, attributes_record(attributes));
    std::vector<TensorInfo> outputs;
    for (const nb::handle info : infos) outputs.push_back(to_tensor_info(info));
    return outputs;
  };
  const auto run = [adapter](std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                             const CustomAttributes& attributes) {
    const Locked gil;
    const nb::tuple expected =
        tuple_of(outputs, [](const Tensor& output) { return to_python(output.info()); });
    const nb::object results = call_object(adapter.attr("run"), tuple_of(inputs, copy_to_array),
                                           expected, attributes_record(attributes));
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Tensor result = view_of(results[i], outputs[i].type()).value();
      std::copy_n(result.bytes().data(), result.bytes().size(), outputs[i].mutable_bytes().data());
    }
  };
  return {describe, run};
}

/// Leaves the field's default if the keyword is None.
template <class Field>
void read(const nb::dict& keywords, const char* name, Field& field) {
  const nb::object value = keywords[name];
  if (!value.is_none()) field = nb::cast<Field>(value);
}

LoadOptions to_load_options(const nb::dict& keywords, const nb::dict& adapters) {
  LoadOptions options;
  read(keywords, "signature", options.signature);
  read(keywords, "member", options.member);
  read(keywords, "cache_dir", options.cache_dir);
  read(keywords, "cache_limit", options.cache_limit);
  for (const auto [name, adapter] : adapters) {
    options.custom_operators[nb::cast<std::string>(name)] = to_custom_operator(adapter);
  }
  return options;
}

/// Python runs its signal handlers only when asked to, and only on its main thread.
bool signal_handler_raised() {
  // Getting the interpreter's lock from a busy thread takes milliseconds.
  constexpr std::chrono::milliseconds interval{200};
  // Only the main thread reads or writes it.
  static std::chrono::steady_clock::time_point next{};
  const auto now = std::chrono::steady_clock::now();
  if (!is_main_thread() || now < next) return false;
  next = now + interval;
  const Locked gil;
  return PyErr_CheckSignals() != 0;
}

Options to_options(const nb::dict& keywords) {
  Options options{.should_stop = signal_handler_raised};
  read(keywords, "backends", options.backends);
  read(keywords, "threads", options.threads);
  read(keywords, "exact", options.exact);
  read(keywords, "fast_math", options.fast_math);
  read(keywords, "isa", options.isa);
  read(keywords, "prepare", options.prepare);
  read(keywords, "free_shapes", options.free_shapes);
  read(keywords, "backend_paths", options.backend_paths);
  read(keywords, "backend_options", options.backend_options);
  read(keywords, "memory_limit", options.memory_limit);
  for (const auto [name, shape] : nb::cast<nb::dict>(keywords["shapes"])) {
    options.shapes[nb::cast<std::string>(name)] = to_shape(shape);
  }
  const auto& strategies = enumerator_names<MemoryStrategy>;
  const auto* chosen =
      std::ranges::find(strategies, nb::cast<std::string>(keywords["memory_strategy"]));
  options.memory_strategy = static_cast<MemoryStrategy>(chosen - strategies.begin());
  return options;
}

}  // namespace

Session load_session(nb::handle request) {
  const auto keywords = nb::cast<nb::dict>(request.attr("keywords"));
  const LoadOptions load = to_load_options(keywords, nb::cast<nb::dict>(request.attr("adapters")));
  Options options = to_options(keywords);
  const nb::object model = request.attr("model");
  if (nb::bytes content; nb::try_cast(model, content)) {
    const auto bytes = std::as_bytes(std::span(content.c_str(), content.size()));
    return without_gil([&] { return Session(Model::from_bytes(bytes, load), std::move(options)); });
  }
  const auto path = nb::cast<std::filesystem::path>(model);
  return without_gil([&] { return Session(Model::load(path, load), std::move(options)); });
}

Generator load_generator(nb::handle request) {
  const auto keywords = nb::cast<nb::dict>(request.attr("keywords"));
  const LoadOptions load = to_load_options(keywords, nb::cast<nb::dict>(request.attr("adapters")));
  Options options = to_options(keywords);
  const auto folder = nb::cast<std::filesystem::path>(request.attr("model"));
  return without_gil([&] { return Generator(folder, std::move(options), load); });
}

}  // namespace ulna::python
