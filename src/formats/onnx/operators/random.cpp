#include <bit>

#include "base/fail.hpp"
#include "formats/onnx/rules.hpp"

// ONNX specifies the distributions of these operators, and leaves the numbers to each engine.

namespace ulna::onnx {
namespace {

class Source {
 public:
  explicit Source(NodeReader& reader, bool normal = false) : op_{{}, normal} {
    if (reader.has("seed")) op_.seed = std::bit_cast<uint32_t>(reader.real("seed"));
  }

  Term draw(const OnnxNode& node, const Extents& shape) const {
    return node.term(node.builder().add(Op(op_).with_extents("shape", shape), {}));
  }

 private:
  op::Random op_;
};

template <bool normal>
Lower random(NodeReader& reader) {
  const float offset = reader.real(normal ? "mean" : "low", 0);
  const float factor = normal ? reader.real("scale", 1) : reader.real("high", 1) - offset;
  const std::optional<DataType> stated = reader.type("dtype");
  const Shape shape = reader.has_input(0) ? Shape() : Shape(reader.integers("shape"));
  return [=, source = Source(reader, normal)](const OnnxNode& node) {
    const ValueInfo like =
        node.has_input(0) ? node.input(0).info() : ValueInfo(DataType::float32, shape);
    const DataType type = stated.value_or(like.type);
    check_model(is_float(type), "its result should be a float, not {}", type);
    return (source.draw(node, like.shape) * factor + offset).cast(type);
  };
}

Lower bernoulli(NodeReader& reader) {
  return [type = reader.type("dtype"), source = Source(reader)](const OnnxNode& node) {
    const Term chances = node.input(0);
    return (source.draw(node, chances.shape()) < chances.cast(DataType::float32))
        .cast(type.value_or(chances.type()));
  };
}

Lower multinomial(NodeReader& reader) {
  const DataType type = reader.type("dtype").value_or(DataType::int32);
  const int64_t samples = reader.positive("sample_size", 1);
  return [=, source = Source(reader)](const OnnxNode& node) {
    const Term logits = node.input(0).cast(DataType::float32);
    lower::require_rank(logits.shape(), 2, "the input");
    const Term totals =
        logits.apply(op::Softmax{1}).apply(op::Cumulate{ReduceKind::sum, 1}).unsqueeze(1);
    // Scaled by the last total, a draw stays below it.
    const Term draws = source.draw(node, {logits.extent(0), samples, 1}) *
                       totals.slice(2, logits.extent(1) - 1, 1);
    return (totals <= draws).cast(DataType::int32).sum(2).squeeze(2).cast(type);
  };
}

}  // namespace

std::vector<Rule> random_rules() {
  return {
      {"Bernoulli", 15, takes(1), bernoulli},
      {"Multinomial", 7, takes(1), multinomial},
      {"RandomNormal", 1, takes(0), random<true>},
      {"RandomNormalLike", 1, takes(1), random<true>},
      {"RandomUniform", 1, takes(0), random<false>},
      {"RandomUniformLike", 1, takes(1), random<false>},
  };
}

}  // namespace ulna::onnx
