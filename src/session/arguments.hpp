#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include <ulna/datum.hpp>
#include <ulna/model.hpp>
#include <ulna/options.hpp>

// Checks of what callers pass to a session. All throw `invalid_argument`, saying what was expected.

namespace ulna {

/// With `threads`, `isa` and `memory_limit` filled in.
Options resolve(Options options);

/// The input shapes to plan for before any run.
struct InputShapes {
  std::vector<Shape> shapes;
  /// Whether the model or the user chose every one.
  bool known = true;
};

bool has_fixed_shape(const TensorSpec& spec);
InputShapes choose_shapes(std::span<const TensorSpec> specs, const Options& options);

void check_shapes(std::span<const TensorSpec> specs, std::span<const Shape> shapes);
void check_datum(const TensorSpec& spec, const Datum& datum);
void check_inputs(std::span<const TensorSpec> specs, std::span<const Tensor> inputs);

/// The tensors in the order of `specs`.
std::vector<Tensor> order_inputs(std::span<const TensorSpec> specs,
                                 const std::map<std::string, Tensor>& inputs);

/// Checks what can be known of the caller's output buffers before a run.
void check_output_buffers(std::span<const TensorSpec> specs, std::span<const Tensor> outputs);
/// Checks a buffer against the result that it is about to receive.
void check_output_buffer(const TensorSpec& spec, const Tensor& buffer, const TensorInfo& result);

bool overlap(const Tensor& a, const Tensor& b);

/// `role` is "input" or "output".
/// The index of the input with this name or alias.
size_t find_input(std::span<const TensorSpec> specs, std::string_view name);

void check_count(std::span<const TensorSpec> specs, size_t count, std::string_view role);
void check_input(const TensorSpec& spec, const Tensor& input);

/// `tensor` under the quantisation that the model declares, if it declares one.
Tensor as_declared(const Tensor& tensor, const TensorSpec& spec);

}  // namespace ulna
