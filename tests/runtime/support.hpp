#pragma once

#include <string>
#include <vector>

#include <ulna/ulna.hpp>

#include "graph/builder.hpp"
#include "runtime/plan.hpp"
#include "tests/runtime/mock_backend.hpp"

namespace ulna::test {

inline const TensorInfo floats{DataType::float32, {4, 8}};

/// For `Mock::supports`.
inline auto named(const std::string& name) {
  return [name](const NodeView& node) { return node.name() == name; };
}

/// One node for each of `kinds`, in a row, from `floats`.
Graph chain(std::initializer_list<UnaryKind> kinds);
/// The chain of abs, negate and floor.
Graph sandwich();
/// A small image classifier with a residual branch and a concatenation.
Model classifier(int64_t side);
Shape image_shape(int64_t side);
Tensor random_floats(Random& random, const Shape& shape);

/// A graph that is rich in what can alias: reshapes, slices, concatenations, element-wise steps.
Graph random_graph(Random& random, int nodes);
std::vector<Tensor> random_inputs(Random& random, const Graph& graph);

std::vector<Tensor> run(const Plan& plan, const std::vector<Tensor>& inputs,
                        Profiler* profiler = nullptr);
bool same_bits(const std::vector<Tensor>& a, const std::vector<Tensor>& b);

std::shared_ptr<const Runtime> runtime_for(const Options& options);
/// Plans a graph, and checks two runs of it against the evaluator.
PlanReport checked_report(const Options& options, const Graph& graph);
/// Each step's operator, and its back end or "alias".
std::vector<std::string> steps_of(const PlanReport& report);
double cpu_seconds();

}  // namespace ulna::test
