#include <bit>

#include "base/fail.hpp"
#include "formats/onnx/rules.hpp"

// ONNX specifies the distributions of these operators, and leaves the numbers to each engine.

namespace ulna::onnx {
namespace {

template <bool normal>
Lower random(NodeReader& reader) {
  const float offset = reader.real(normal ? "mean" : "low", 0);
  const float factor = normal ? reader.real("scale", 1) : reader.real("high", 1) - offset;
  const std::optional<DataType> stated = reader.type("dtype");
  op::Random draw{reader.has_input(0) ? Shape() : Shape(reader.integers("shape")), normal};
  if (reader.has("seed")) draw.seed = std::bit_cast<uint32_t>(reader.real("seed"));
  return [=](const OnnxNode& node) {
    const ValueInfo like =
        node.has_input(0) ? node.input(0).info() : ValueInfo(DataType::float32, draw.shape);
    const DataType type = stated.value_or(like.type);
    check_model(is_float(type), "its result should be a float, not {}", type);
    const Term values =
        node.term(node.builder().add(Op(draw).with_extents("shape", like.shape), {}));
    return (values * factor + offset).cast(type);
  };
}

}  // namespace

std::vector<Rule> random_rules() {
  // RandomUniformLike is left out: ONNX's tests of it expect one particular sample.
  return {
      {"RandomNormal", 1, takes(0), random<true>},
      {"RandomNormalLike", 1, takes(1), random<true>},
      {"RandomUniform", 1, takes(0), random<false>},
  };
}

}  // namespace ulna::onnx
