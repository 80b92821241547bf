#pragma once

#include <cmath>

#include <gmock/gmock.h>

#include <ulna/error.hpp>

#include "tests/support/graphs.hpp"

// Every expected value in this folder follows from the operator's definition, or from
// docs/numerics.md.

namespace ulna::test {

inline Values result(const Op& op, const std::vector<Tensor>& inputs,
                     const std::optional<Encoding>& encoding = {}) {
  return values_of(test::apply(op, inputs, encoding)[0]);
}

inline auto near(const Values& expected) {
  return testing::Pointwise(testing::DoubleNear(1e-6), expected);
}

inline Tensor int32s(const Values& values) {
  return tensor({DataType::int32}, {std::ssize(values)}, values);
}

inline Tensor one_to_nine() {
  return floats({1, 3, 3, 1}, {1, 2, 3, 4, 5, 6, 7, 8, 9});
}

inline TensorInfo real(const Shape& shape) {
  return {DataType::float32, shape};
}

inline TensorInfo quantized(const Shape& shape, const Quantization& quantization = {0.5F, 0}) {
  return {DataType::int8, shape, quantization};
}

/// The message with which the operands are refused.
inline std::string refusal(const Op& op, const std::vector<TensorInfo>& inputs,
                           const std::optional<Encoding>& encoding = {}) {
  Builder builder{Context()};
  ValueIds ids(inputs.size());
  try {
    std::ranges::transform(inputs, ids.begin(), [&](auto& info) { return builder.input(info); });
    builder.add(op, ids, encoding);
  } catch (const Error& error) {
    return error.what();
  }
  return "accepted";
}

inline void expect_refusal(std::string_view words, const Op& op,
                           const std::vector<TensorInfo>& inputs,
                           const std::optional<Encoding>& encoding = {}) {
  EXPECT_THAT(refusal(op, inputs, encoding),
              testing::AllOf(testing::StartsWith(op.title()), testing::HasSubstr(words)));
}

}  // namespace ulna::test
