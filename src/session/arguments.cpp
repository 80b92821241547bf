#include "session/arguments.hpp"

#include <algorithm>
#include <functional>

#include "backends/cpu/kernels/isa.hpp"
#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "base/ports.hpp"
#include "base/tensor_info.hpp"
#include "os/machine.hpp"
#include "os/thread_pool.hpp"
#include "program/program.hpp"

namespace ulna {
namespace {

std::string list_names(std::span<const TensorSpec> specs) {
  std::vector<std::string> names;
  for (const TensorSpec& spec : specs) names.push_back(quote(spec.name));
  return names.empty() ? "none" : join(names);
}

bool fits(const Shape& pattern, const Shape& shape) {
  return std::ranges::equal(pattern, shape, [](int64_t wanted, int64_t extent) {
    return extent >= 0 && (wanted == free_extent || wanted == extent);
  });
}

Shape with_axis_moved(Shape shape, int from, int to) {
  const int64_t extent = shape[from];
  shape.erase(from);
  shape.insert(to, extent);
  return shape;
}

/// How to reorder the axes of `shape` so that it fits, or empty.
std::string_view suggest_transposition(const Shape& pattern, const Shape& shape) {
  const int last = shape.rank() - 1;
  if (last < 2) return {};
  if (fits(pattern, with_axis_moved(shape, 1, last))) return "transpose it to channels-last";
  if (fits(pattern, with_axis_moved(shape, last, 1))) return "transpose it to channels-first";
  return {};
}

std::string suggest_remedy(const Shape& pattern, Shape shape) {
  if (shape.rank() + 1 == pattern.rank()) {
    Shape batched = shape;
    batched.insert(0, 1);
    if (fits(pattern, batched)) return "; add a batch axis in front";
    const std::string_view then = suggest_transposition(pattern, batched);
    if (!then.empty()) return text("; add a batch axis in front, and {}", then);
  }
  const std::string_view transposition = suggest_transposition(pattern, shape);
  if (!transposition.empty()) return text("; {}", transposition);
  if (shape.rank() == pattern.rank() && shape.rank() > 1 && pattern[0] == 1) {
    shape[0] = 1;
    if (fits(pattern, shape)) return "; the batch size is fixed, so run one item at a time";
  }
  return {};
}

void check_input_encoding(const TensorSpec& spec, const Tensor& input) {
  const Quantization& wanted = spec.info.quantization;
  if (input.type() != spec.info.type) {
    const bool quantise = wanted && !wanted.per_channel() && is_float(input.type());
    fail(ErrorKind::invalid_argument, "input {} needs type {} but got {}; {}", quote(spec.name),
         spec.info.type, input.type(),
         quantise ? text("quantise it with scale {} and zero point {}", wanted.scale(),
                         wanted.zero_point())
                  : "convert it");
  }
  if (wanted && input.quantization() && input.quantization() != wanted) {
    fail(ErrorKind::invalid_argument,
         "input {} needs scale {} and zero point {} but is quantised otherwise; requantise it",
         quote(spec.name), wanted.scale(), wanted.zero_point());
  }
}

void check_input_shape(const TensorSpec& spec, const Shape& shape) {
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; })) {
    fail(ErrorKind::invalid_argument, "input {} can't have shape {}; give every extent",
         quote(spec.name), shape);
  }
  if (!spec.has_rank || fits(spec.info.shape, shape)) return;
  fail(ErrorKind::invalid_argument, "input {} needs shape {} but got {}{}", quote(spec.name),
       spec.info.shape, shape, suggest_remedy(spec.info.shape, shape));
}

}  // namespace

Options resolve(Options options) {
  check_argument(options.threads >= 0, "threads is {}; give a count, or 0 for all that are allowed",
                 options.threads);
  if (options.threads == 0) options.threads = available_threads();
  options.threads = std::min(options.threads, max_threads);
  if (options.memory_limit == 0) options.memory_limit = available_memory();
  options.isa = kernels::find_isa(options.isa).name;
  return options;
}

size_t find_input(std::span<const TensorSpec> specs, std::string_view name) {
  auto found = std::ranges::find(specs, name, &TensorSpec::name);
  if (found == specs.end()) {
    found = std::ranges::find_if(
        specs, [&](const TensorSpec& spec) { return std::ranges::count(spec.aliases, name) > 0; });
  }
  if (found == specs.end()) {
    fail(ErrorKind::invalid_argument, "the model has no input {}; it has {}", quote(name),
         list_names(specs));
  }
  return found - specs.begin();
}

bool has_fixed_shape(const TensorSpec& spec) {
  return spec.has_rank && std::ranges::count(spec.info.shape, free_extent) == 0 &&
         !is_held_as_sequence(spec);
}

InputShapes choose_shapes(std::span<const TensorSpec> specs, const Options& options) {
  std::vector<const Shape*> given(specs.size());
  for (const auto& [name, shape] : options.shapes) {
    const size_t index = find_input(specs, name);
    check_input_shape(specs[index], shape);
    given[index] = &shape;
  }
  InputShapes chosen;
  for (size_t i = 0; i < specs.size(); ++i) {
    const bool fixed = has_fixed_shape(specs[i]);
    chosen.shapes.push_back(given[i] != nullptr ? *given[i]
                            : fixed             ? specs[i].info.shape
                                                : specs[i].default_shape);
    if (given[i] == nullptr && !fixed) chosen.known = false;
  }
  return chosen;
}

void check_count(std::span<const TensorSpec> specs, size_t count, std::string_view role) {
  if (count == specs.size()) return;
  fail(ErrorKind::invalid_argument, "the model has {} ({}) but got {}", counted(specs.size(), role),
       list_names(specs), count);
}

void check_shapes(std::span<const TensorSpec> specs, std::span<const Shape> shapes) {
  check_count(specs, shapes.size(), "input");
  for (size_t i = 0; i < specs.size(); ++i) check_input_shape(specs[i], shapes[i]);
}

void check_input(const TensorSpec& spec, const Tensor& input) {
  if (spec.container != Container::tensor) {
    fail(ErrorKind::invalid_argument,
         "input {} is no tensor, but has the type {}; give it to `run` in Python, or to `run_any` "
         "in C++",
         quote(spec.name), declared_type(spec));
  }
  check_input_shape(spec, input.shape());
  check_input_encoding(spec, input);
}

void check_datum(const TensorSpec& spec, const Datum& datum) {
  const auto* const tensor = std::get_if<Tensor>(&datum);
  const auto* const list = std::get_if<std::vector<Tensor>>(&datum);
  const auto* const map = std::get_if<TensorMap>(&datum);
  const bool suits = tensor ? spec.container == Container::tensor
                     : list ? spec.container == Container::sequence
                     : map  ? spec.container == Container::map && map->keys.type() == spec.key_type
                            : spec.is_optional;
  check_argument(suits, "input {} needs the type {}", quote(spec.name), declared_type(spec));
  if (tensor) check_input(spec, *tensor);
  if (list) {
    // Files often declare the shape of just one item, so other engines don't hold the rest to it.
    for (const Tensor& item : *list) check_input_encoding(spec, item);
  }
  if (map) {
    check_input_encoding(spec, map->values);
    check_argument(map->keys.shape().rank() == 1 && map->keys.shape() == map->values.shape(),
                   "input {} needs a list of keys and as many values, but got {} and {}",
                   quote(spec.name), map->keys.shape(), map->values.shape());
  }
}

void check_inputs(std::span<const TensorSpec> specs, std::span<const Tensor> inputs) {
  check_count(specs, inputs.size(), "input");
  for (size_t i = 0; i < specs.size(); ++i) check_input(specs[i], inputs[i]);
}

std::vector<Tensor> order_inputs(std::span<const TensorSpec> specs,
                                 const std::map<std::string, Tensor>& inputs) {
  std::vector<Tensor> ordered(specs.size());
  std::vector<const std::string*> given_as(specs.size());
  for (const auto& [name, tensor] : inputs) {
    const size_t index = find_input(specs, name);
    if (given_as[index] != nullptr) {
      fail(ErrorKind::invalid_argument, "{} and {} are the same input; give only one",
           quote(*given_as[index]), quote(name));
    }
    given_as[index] = &name;
    ordered[index] = tensor;
  }
  for (size_t i = 0; i < specs.size(); ++i) {
    if (given_as[i] != nullptr) continue;
    fail(ErrorKind::invalid_argument, "input {} is missing; the model needs {}",
         quote(specs[i].name), list_names(specs));
  }
  return ordered;
}

void check_output_buffers(std::span<const TensorSpec> specs, std::span<const Tensor> outputs) {
  check_count(specs, outputs.size(), "output");
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (is_held_as_sequence(specs[i]) || specs[i].info.type == DataType::string) {
      fail(ErrorKind::invalid_argument,
           "output {} has the type {}, which no buffer can hold; let the run return it",
           quote(specs[i].name), declared_type(specs[i]));
    }
    if (!outputs[i].writable()) {
      fail(ErrorKind::invalid_argument, "the buffer for output {} is read-only",
           quote(specs[i].name));
    }
    for (size_t earlier = 0; earlier < i; ++earlier) {
      if (!overlap(outputs[earlier], outputs[i])) continue;
      fail(ErrorKind::invalid_argument,
           "the buffers for outputs {} and {} overlap; give each its own",
           quote(specs[earlier].name), quote(specs[i].name));
    }
  }
}

void check_output_buffer(const TensorSpec& spec, const Tensor& buffer, const TensorInfo& result) {
  const bool carries = !is_core_type(spec.info.type) && result.type == carrier_of(spec.info.type);
  const DataType type = carries ? spec.info.type : result.type;
  if (buffer.type() == type && buffer.shape() == result.shape) return;
  fail(ErrorKind::invalid_argument, "output {} is {} but its buffer is {}", quote(spec.name),
       TensorInfo{type, result.shape}, buffer.info());
}

Tensor as_declared(const Tensor& tensor, const TensorSpec& spec) {
  const TensorInfo info{tensor.type(), tensor.shape(), spec.info.quantization};
  if (!info.quantization || info == tensor.info() || !quantization_fits(info)) return tensor;
  return Tensor::borrow(info, tensor.mutable_bytes(), std::make_shared<Tensor>(tensor));
}

bool overlap(const Tensor& a, const Tensor& b) {
  const auto starts_before_end_of = [](std::span<const std::byte> x, std::span<const std::byte> y) {
    return !x.empty() && std::less()(x.data(), y.data() + y.size());
  };
  return starts_before_end_of(a.bytes(), b.bytes()) && starts_before_end_of(b.bytes(), a.bytes());
}

}  // namespace ulna
