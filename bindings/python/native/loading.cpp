#include "loading.hpp"

#include <algorithm>
#include <chrono>

#include "arrays.hpp"

namespace ulna::python {
namespace {

std::span<const std::byte> bytes_of(nb::handle bytes) {
  const auto object = nb::cast<nb::bytes>(bytes);
  return {static_cast<const std::byte*>(object.data()), object.size()};
}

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

nb::tuple info_records(std::span<const TensorInfo> infos) {
  return tuple_of(infos, [](const TensorInfo& info) { return to_python(info); });
}

/// `adapter` is a `ulna._custom.Adapter`, which checks what the user's functions return.
CustomOperator to_custom_operator(nb::handle adapter) {
  const auto describe = [adapter](std::span<const TensorInfo> inputs,
                                  const CustomAttributes& attributes) {
    const Locked gil;
    const nb::object infos =
        call_object(adapter.attr("describe"), info_records(inputs), attributes_record(attributes));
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
      std::ranges::copy(result.bytes(), outputs[i].mutable_bytes().begin());
    }
  };
  return {describe, run};
}

LoadOptions to_load_options(nb::handle request) {
  LoadOptions options;
  options.signature = nb::cast<std::string>(request.attr("signature"));
  options.cache_dir = to_path(request.attr("cache_dir"));
  if (const nb::object limit = request.attr("cache_limit"); !limit.is_none()) {
    options.cache_limit = nb::cast<uint64_t>(limit);
  }
  for (const auto [name, adapter] : nb::cast<nb::dict>(request.attr("custom_operators"))) {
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

Options to_options(nb::handle request) {
  Options options{.should_stop = signal_handler_raised};
  const auto read = [request]<class T>(const char* name, T& field) {
    const nb::object value = request.attr(name);
    if (!value.is_none()) field = nb::cast<T>(value);
  };
  read("backends", options.backends);
  read("threads", options.threads);
  read("exact", options.exact);
  read("fast_math", options.fast_math);
  read("isa", options.isa);
  read("backend_options", options.backend_options);
  read("memory_strategy", options.memory_strategy);
  read("memory_limit", options.memory_limit);
  for (const auto [name, shape] : nb::cast<nb::dict>(request.attr("shapes"))) {
    options.shapes[nb::cast<std::string>(name)] = to_shape(shape);
  }
  options.backend_paths = to_paths(request.attr("backend_paths"));
  return options;
}

}  // namespace

Session load_session(nb::handle request) {
  const LoadOptions load_options = to_load_options(request);
  Options options = to_options(request);
  const nb::object content = request.attr("content");
  if (content.is_none()) {
    const std::filesystem::path path = to_path(request.attr("path"));
    return without_gil(
        [&] { return Session(Model::load(path, load_options), std::move(options)); });
  }
  const std::span<const std::byte> bytes = bytes_of(content);
  return without_gil(
      [&] { return Session(Model::from_bytes(bytes, load_options), std::move(options)); });
}

std::filesystem::path to_path(nb::handle bytes) {
  const auto object = nb::cast<nb::bytes>(bytes);
  return std::string(object.c_str(), object.size());
}

std::vector<std::filesystem::path> to_paths(nb::handle paths) {
  std::vector<std::filesystem::path> converted;
  for (const nb::handle path : paths) converted.push_back(to_path(path));
  return converted;
}

}  // namespace ulna::python
