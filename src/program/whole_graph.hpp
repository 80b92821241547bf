#pragma once

#include <optional>
#include <span>
#include <vector>

#include "program/tracer.hpp"

namespace ulna {

/// A program at these input shapes, as one graph that no pass has touched. Its inputs are the
/// model's and then its variables, and its outputs are the model's and then the variables' next
/// values. Throws `unsupported` if it takes more than one stage.
Graph whole_graph(const Context& context, const Traceable& code, std::span<const Shape> shapes,
                  bool exact);

/// What the model's outputs would be in that graph, or nothing if there is none.
std::optional<std::vector<TensorInfo>> whole_outputs(const Context& context, const Traceable& code,
                                                     std::span<const Shape> shapes);

}  // namespace ulna
