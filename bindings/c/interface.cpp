// The sessions of <ulna/ulna.h>, over the public C++ interface.

#include <algorithm>

#include <ulna/session.hpp>
#include <ulna/ulna.h>

#include "base/fail.hpp"
#include "base/function_ref.hpp"
#include "base/ports.hpp"
#include "bindings/c/boundary.hpp"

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

ulna_status load(const char* const* options, ulna_session** session,
                 FunctionRef<Model(const LoadOptions&)> read) {
  return guarded([&] {
    required(session, "session") = nullptr;
    SessionArguments settings = read_session_options(options);
    const Model model = read(settings.load);
    require_plain_ports(model.inputs(), model.outputs(), "the C interface", "use C++ or Python");
    *session = new ulna_session{Session(model, std::move(settings.run))};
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
      tensors[i] = ulna::borrow_input((&required(inputs, "inputs"))[i], i);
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
