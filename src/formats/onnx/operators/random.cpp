#include <array>
#include <atomic>
#include <bit>
#include <random>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "formats/onnx/operators.hpp"
#include "formats/onnx/operators/host.hpp"

// ONNX specifies the distributions of these operators, and leaves the numbers to each engine.

namespace ulna::onnx {
namespace {

/// One node's draws, which go on from run to run, and are shared by the sessions of its model.
class Noise {
 public:
  explicit Noise(uint32_t seed) : seed_(seed) {}

  /// With mean 0 and deviation 1 if `normal`, and otherwise from 0 up to 1.
  void fill(std::span<float> values, bool normal) {
    std::seed_seq seeds{seed_, draws_++};
    std::mt19937 engine(seeds);
    std::normal_distribution<float> gaussian;
    for (float& value : values) {
      value = normal ? gaussian(engine) : static_cast<float>(engine() >> 8) * 0x1p-24F;
    }
  }

 private:
  uint32_t seed_;
  std::atomic<uint32_t> draws_ = 0;
};

template <bool normal>
Lower random(NodeReader& node) {
  const float offset = node.real(normal ? "mean" : "low", 0);
  const float factor = normal ? node.real("scale", 1) : node.real("high", 1) - offset;
  const std::optional<DataType> stated = node.type("dtype");
  const Shape shape = node.has_input(0) ? Shape() : Shape(node.integers("shape"));
  const auto noise = std::make_shared<Noise>(
      node.has("seed") ? std::bit_cast<uint32_t>(node.real("seed")) : std::random_device()());
  return [=](const OnnxNode& c) {
    const TensorInfo like = c.has_input(0) ? c.input(0).info() : TensorInfo{.shape = shape};
    const DataType type = stated.value_or(like.type);
    check_model(is_float(type), "its result should be a float, not {}", type);
    const auto draw = [noise](const Context& /*context*/, Tensors /*in*/, Tensors out) {
      noise->fill(out[0].mutable_values<float>(), normal);
    };
    const Term values = call_host(c, "Random", {}, {{DataType::float32, like.shape}}, draw).front();
    return (values * factor + offset).cast(type);
  };
}

}  // namespace

std::span<const Operator> random_operators() {
  // RandomUniformLike is left out: ONNX's tests of it expect one particular sample.
  static constexpr auto operators = std::to_array<Operator>({
      {"RandomNormal", 1, takes(0), random<true>},
      {"RandomNormalLike", 1, takes(1), random<true>},
      {"RandomUniform", 1, takes(0), random<false>},
  });
  return operators;
}

}  // namespace ulna::onnx
