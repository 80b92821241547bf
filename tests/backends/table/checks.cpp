#include "tests/backends/table/checks.hpp"

#include <cmath>
#include <cstring>

#include "backends/built_in.hpp"
#include "base/data_type.hpp"
#include "runtime/plan.hpp"
#include "runtime/registry.hpp"
#include "tests/backends/table/guarded.hpp"

namespace ulna::test {
namespace {

bool same_bits(const Tensor& a, const Tensor& b) {
  return std::memcmp(a.bytes().data(), b.bytes().data(), a.bytes().size()) == 0;
}

}  // namespace

Tensor run_guarded(const Graph& graph, const std::vector<Tensor>& inputs, const Options& options) {
  const bool at_end = options.threads == 1;
  std::vector<Tensor> copies;
  for (const Tensor& input : inputs) {
    copies.push_back(Guarded(input.info(), at_end).tensor);
    std::ranges::copy(input.bytes(), copies.back().mutable_bytes().begin());
  }
  const Guarded output(graph.info(graph.outputs[0]), at_end);
  Plan(Context(), make_runtime(options, built_in_backends()), graph)
      .execute(Context(), copies, {&output.tensor, 1});
  EXPECT_TRUE(output.intact());
  for (size_t i = 0; i < inputs.size(); ++i) {
    EXPECT_EQ(
        std::memcmp(inputs[i].bytes().data(), copies[i].bytes().data(), inputs[i].bytes().size()),
        0);
  }
  return output.tensor;
}

testing::AssertionResult agrees(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (same_bits(actual, expected)) return testing::AssertionSuccess();
  const Values got = values_of(actual);
  const Values wanted = values_of(expected);
  double allowed = 0;
  if (is_float(expected.type())) {
    allowed = tolerance;
    for (const double x : wanted)
      allowed = std::max(allowed, std::isfinite(x) ? tolerance * std::abs(x) : 0);
  }
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    if (std::abs(got[i] - wanted[i]) <= allowed) continue;
    return testing::AssertionFailure()
           << "element " << i << " is " << got[i] << ", not " << wanted[i];
  }
  return testing::AssertionSuccess();
}

Graph graph_of(const Case& kind, int seed, std::vector<Tensor>& inputs) {
  Draw draw(seed);
  const ValueId output = kind.make(draw);
  std::mt19937 random = draw.random;
  Graph graph = std::move(draw).finish({output});
  for (const ValueId input : graph.inputs)
    inputs.push_back(random_tensor(graph.info(input), random));
  return graph;
}

double relative_error(const Tensor& actual, const Tensor& expected) {
  const Values wanted = values_of(expected);
  const Values got = values_of(actual);
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    // What isn't finite has no error or size, but must be the same on both sides.
    if (std::isnan(wanted[i]) ? std::isnan(got[i]) : std::isinf(wanted[i]) && got[i] == wanted[i]) {
      continue;
    }
    error = std::hypot(error, got[i] - wanted[i]);
    size = std::hypot(size, wanted[i]);
  }
  return error == 0 ? 0 : error / size;
}

std::string name_of_case(const testing::TestParamInfo<Case>& info) {
  return std::string(info.param.name);
}

}  // namespace ulna::test
