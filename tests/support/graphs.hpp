#pragma once

#include <random>
#include <string>
#include <vector>

#include "graph/builder.hpp"

namespace ulna::test {

using Values = std::vector<double>;

/// A tensor of any type, from its stored values.
Tensor tensor(const Encoding& encoding, const Shape& shape, const Values& values);
Tensor floats(const Shape& shape, const Values& values);
Tensor indices(const Shape& shape, const Values& values);
/// Floats from -1 to 1, or integers from -128 to 255 that the type can hold.
Tensor random_tensor(const TensorInfo& info, std::mt19937& random);
Values values_of(const Tensor& tensor);

inline Encoding int8(float scale, int32_t zero_point) {
  return {DataType::int8, {scale, zero_point}};
}

/// Checks one operator's operands, and evaluates it.
std::vector<Tensor> apply(const Op& op, const std::vector<Tensor>& inputs,
                          const std::optional<Encoding>& encoding = {});
/// Evaluates the nodes in order, and checks each against its shape rule.
std::vector<Tensor> run(const Graph& graph, const std::vector<Tensor>& inputs);

/// On random inputs, the graphs give the same integers, and floats within `tolerance` of the
/// largest.
void expect_equivalent(const Graph& before, const Graph& after, double tolerance = 1e-5);

/// The operators in order, with spaces between them.
std::string operators_of(const Graph& graph);

/// A builder with the shorthands that tests want.
class Network : public Builder {
 public:
  explicit Network(uint32_t seed = 1) : Builder(Context()), random(seed) {}

  ValueId floats(const Shape& shape) { return input({DataType::float32, shape}); }
  ValueId weights(const Shape& shape, const Encoding& encoding = {});
  /// A square convolution without padding or bias, in the encoding of its input.
  ValueId conv(ValueId x, int64_t filters, int64_t size = 1);
  /// The same between the transpositions that an importer of channels-first models adds.
  ValueId channels_first_conv(ValueId x, int64_t filters, int64_t size = 1);

  std::mt19937 random;
};

}  // namespace ulna::test
