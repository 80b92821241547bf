#pragma once

#include <gtest/gtest.h>

#include <ulna/options.hpp>

#include "tests/backends/table/cases.hpp"

namespace ulna::test {

/// One instance of a case. Adds a random tensor to `inputs` for each of its own.
Graph graph_of(const Case& kind, int seed, std::vector<Tensor>& inputs);

/// Gives the first output, and checks that nothing round the operands is touched.
Tensor run_guarded(const Graph& graph, const std::vector<Tensor>& inputs, const Options& options);

/// Integers must be equal, and floats within `tolerance` of the largest finite one.
testing::AssertionResult agrees(const Tensor& actual, const Tensor& expected, double tolerance);
double relative_error(const Tensor& actual, const Tensor& expected);

std::string name_of_case(const testing::TestParamInfo<Case>& info);

}  // namespace ulna::test
