// <ulna/ulna.h>, over the public C++ interface.

#include <algorithm>
#include <array>

#include <ulna/session.hpp>
#include <ulna/ulna.h>

#include "base/fail.hpp"
#include "base/function_ref.hpp"
#include "base/parse.hpp"

// NOLINTBEGIN(readability-identifier-naming): the header names these.
struct ulna_session {
  ulna::Session session;
};

struct ulna_results {
  /// For the outputs' names.
  ulna::Model model;
  std::vector<ulna::Tensor> tensors;
};
// NOLINTEND(readability-identifier-naming)

namespace ulna {
namespace {

static_assert(ULNA_BOOL == static_cast<int>(DataType::boolean) && ULNA_MAX_RANK == Shape::max_rank);
static_assert(ULNA_CANCELLED == static_cast<int>(ErrorKind::cancelled) + 1);

/// Of a fixed size, so that reporting a lack of memory needs none.
thread_local std::array<char, 2048> last_error;

ulna_status report(ulna_status status, std::string_view message) noexcept {
  last_error[message.copy(last_error.data(), last_error.size() - 1)] = '\0';
  return status;
}

template <class Work>
ulna_status guarded(const Work& work) noexcept {
  try {
    work();
    return ULNA_OK;
  } catch (const Error& error) {
    return report(static_cast<ulna_status>(static_cast<int>(error.kind()) + 1), error.what());
  } catch (const std::bad_alloc&) {
    return report(ULNA_OUT_OF_MEMORY, "out of memory; use smaller inputs or free some");
  } catch (const std::exception& error) {
    return report(ULNA_INTERNAL, error.what());
  } catch (...) {
    return report(ULNA_INTERNAL, "an exception of an unknown type");
  }
}

template <class T>
T& required(T* pointer, std::string_view name) {
  check_argument(pointer != nullptr, "`{}` is null", name);
  return *pointer;
}

struct SessionArguments {
  LoadOptions load;
  Options run;
};

void read_setting(std::string_view setting, SessionArguments& settings) {
  const size_t equals = setting.find('=');
  check_argument(equals != std::string_view::npos, "option {} must be name=value", quote(setting));
  const std::string name(setting.substr(0, equals));
  const std::string value(setting.substr(equals + 1));
  const auto read_number = [&]<class Number>(Number& number) {
    const std::optional parsed = parse_number<Number>(value);
    check_argument(parsed.has_value(), "{} must be a whole number, not {}", name, quote(value));
    number = parsed.value_or(0);
  };
  Options& run = settings.run;
  if (const size_t dot = name.find('.'); dot != std::string::npos) {
    run.backend_options[name.substr(0, dot)][name.substr(dot + 1)] = value;
  } else if (name == "backends") {
    run.backends = split(value);
  } else if (name == "threads") {
    read_number(run.threads);
  } else if (name == "memory_limit") {
    read_number(run.memory_limit);
  } else if (name == "exact") {
    run.exact = parse_flag(name, value);
  } else if (name == "fast_math") {
    run.fast_math = parse_flag(name, value);
  } else if (name == "isa") {
    run.isa = value;
  } else if (name == "backend_path") {
    run.backend_paths.emplace_back(value);
  } else if (name == "signature") {
    settings.load.signature = value;
  } else if (name == "cache_dir") {
    settings.load.cache_dir = value;
  } else if (name == "cache_limit") {
    read_number(settings.load.cache_limit);
  } else {
    fail(ErrorKind::invalid_argument, "there is no option {}; <ulna/ulna.h> lists them",
         quote(name));
  }
}

ulna_status load(const char* const* options, ulna_session** session,
                 FunctionRef<Model(const LoadOptions&)> read) {
  return guarded([&] {
    required(session, "session") = nullptr;
    SessionArguments settings;
    for (; options != nullptr && *options != nullptr; ++options) read_setting(*options, settings);
    *session = new ulna_session{Session(read(settings.load), std::move(settings.run))};
  });
}

ulna_tensor describe(const std::string& name, const TensorInfo& info) {
  const Quantization& quantization = info.quantization;
  ulna_tensor tensor{.name = name.c_str(),
                     .type = static_cast<int32_t>(info.type),
                     .rank = info.shape.rank(),
                     .bytes = std::ranges::count(info.shape, free_extent) > 0 ? 0 : info.bytes(),
                     .scales = quantization.scales().data(),
                     .zero_points = quantization.zero_points().data(),
                     .channels = quantization.scales().size(),
                     .axis = quantization.axis()};
  std::ranges::copy(info.shape, tensor.shape);
  return tensor;
}

ulna_tensor describe(std::span<const TensorSpec> specs, size_t index) {
  check_argument(index < specs.size(), "there is no tensor {}, of {}", index, specs.size());
  ulna_tensor tensor = describe(specs[index].name, specs[index].info);
  if (!specs[index].has_rank) {
    tensor.rank = -1;
    tensor.bytes = 0;
  }
  return tensor;
}

Tensor borrow(const ulna_tensor& tensor, size_t index) {
  try {
    check_argument(tensor.type >= ULNA_FLOAT32 && tensor.type <= ULNA_BOOL, "there is no type {}",
                   tensor.type);
    check_argument(tensor.rank >= 0 && tensor.rank <= ULNA_MAX_RANK, "its rank can't be {}",
                   tensor.rank);
    check_argument(tensor.data != nullptr || tensor.bytes == 0, "its data is null");
    check_argument(std::ranges::all_of(tensor.reserved, std::logical_not()),
                   "its reserved words must be 0; clear the whole struct first");
    const Shape shape(std::span(tensor.shape, tensor.rank));
    check_argument(std::ranges::all_of(shape, [](int64_t extent) { return extent >= 0; }),
                   "its shape is {}; give every extent", shape);
    return Tensor::borrow({static_cast<DataType>(tensor.type), shape},
                          std::span(static_cast<const std::byte*>(tensor.data), tensor.bytes));
  } catch (const Error& error) {
    rethrow_at(text("input {}", index), error);
  }
}

}  // namespace
}  // namespace ulna

using ulna::guarded;
using ulna::required;

const char* ulna_version() {
  static const std::string version = ulna::version();
  return version.c_str();
}

size_t ulna_type_size(int32_t type) {
  return type < ULNA_FLOAT32 || type > ULNA_BOOL ? 0 : size_of(static_cast<ulna::DataType>(type));
}

const char* ulna_last_error() {
  return ulna::last_error.data();
}

ulna_status ulna_load(const char* path, const char* const* options, ulna_session** session) {
  return ulna::load(options, session, [&](const ulna::LoadOptions& settings) {
    return ulna::Model::load(&required(path, "path"), settings);
  });
}

ulna_status ulna_load_bytes(const void* bytes, size_t size, const char* const* options,
                            ulna_session** session) {
  return ulna::load(options, session, [&](const ulna::LoadOptions& settings) {
    return ulna::Model::from_bytes({&required(static_cast<const std::byte*>(bytes), "bytes"), size},
                                   settings);
  });
}

void ulna_free(ulna_session* session) {
  delete session;
}

size_t ulna_input_count(const ulna_session* session) {
  return session == nullptr ? 0 : session->session.model().inputs().size();
}

size_t ulna_output_count(const ulna_session* session) {
  return session == nullptr ? 0 : session->session.model().outputs().size();
}

ulna_status ulna_describe_input(const ulna_session* session, size_t index, ulna_tensor* tensor) {
  return guarded([&] {
    required(tensor, "tensor") =
        ulna::describe(required(session, "session").session.model().inputs(), index);
  });
}

ulna_status ulna_describe_output(const ulna_session* session, size_t index, ulna_tensor* tensor) {
  return guarded([&] {
    required(tensor, "tensor") =
        ulna::describe(required(session, "session").session.model().outputs(), index);
  });
}

ulna_status ulna_run(ulna_session* session, const ulna_tensor* inputs, size_t count,
                     ulna_results** results) {
  return guarded([&] {
    required(results, "results") = nullptr;
    const ulna::Session& runner = required(session, "session").session;
    ulna::check_argument(count == runner.model().inputs().size(), "the model has {} but got {}",
                         ulna::counted(runner.model().inputs().size(), "input"), count);
    std::vector<ulna::Tensor> tensors(count);
    for (size_t i = 0; i < count; ++i) {
      tensors[i] = ulna::borrow((&required(inputs, "inputs"))[i], i);
    }
    tensors = runner.run(tensors);
    *results = new ulna_results{runner.model(), std::move(tensors)};
  });
}

ulna_status ulna_result(const ulna_results* results, size_t index, ulna_tensor* tensor) {
  return guarded([&] {
    const std::vector<ulna::Tensor>& all = required(results, "results").tensors;
    ulna::check_argument(index < all.size(), "there is no output {}, of {}", index, all.size());
    required(tensor, "tensor") =
        ulna::describe(results->model.outputs()[index].name, all[index].info());
    tensor->data = all[index].bytes().data();
  });
}

void ulna_free_results(ulna_results* results) {
  delete results;
}

void ulna_cancel(ulna_session* session) {
  if (session != nullptr) session->session.cancel();
}

ulna_status ulna_reset(ulna_session* session) {
  return guarded([&] { required(session, "session").session.reset(); });
}
