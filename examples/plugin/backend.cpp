// A back end for an imaginary accelerator that does float32 depthwise convolution and addition, in
// padded memory of its own. Ulna runs the rest of a model elsewhere, and copies between the two.

#include <charconv>
#include <string>

#include <ulna/backend/plugin.hpp>
#include <ulna/error.hpp>

#include "memory.hpp"
#include "workloads.hpp"

namespace padded {
namespace {

namespace op = ulna::op;
using ulna::Support;

Support supports_conv(const ulna::NodeView& node) {
  const ulna::Shape& input = node.input_info(0).shape;
  const int64_t groups = node.as<op::Conv>()->groups;
  if (input.rank() != 4 || groups != input.back() || groups != node.output_info().shape.back()) {
    return Support::no("takes only 2-D depthwise convolution with one filter for each channel");
  }
  for (size_t i = 1; i < node.input_count(); ++i) {
    if (!node.input(i).is_constant()) return Support::no("needs constant weights and biases");
  }
  return Support::yes();
}

Support supports_binary(const ulna::NodeView& node) {
  if (node.as<op::Binary>()->kind != ulna::BinaryKind::add) {
    return Support::no("can add, but not " + node.name());
  }
  if (node.input_info(0).shape != node.input_info(1).shape) {
    return Support::no("doesn't broadcast");
  }
  return Support::yes();
}

class Backend final : public ulna::Backend {
 public:
  explicit Backend(size_t weight_memory) : weight_memory_(weight_memory) {}

  /// Only the versions that it was written for, so that it never overlooks a newer attribute.
  std::vector<ulna::OperatorVersion> operators() const override {
    return {{"conv", 1}, {"binary", 1}};
  }

  Support supports(const ulna::NodeView& node) const override {
    for (size_t i = 0; i < node.input_count(); ++i) {
      const ulna::DataType type = node.input_info(i).type;
      if (type != ulna::DataType::float32) {
        return Support::no("takes only float32, not " + ulna::to_string(type));
      }
    }
    return node.as<op::Conv>() ? supports_conv(node) : supports_binary(node);
  }

  /// Compiles each convolution, and hands back any whose weights then turn out not to fit.
  ulna::Rewrite rewrite(const ulna::SubgraphView& subgraph) const override {
    ulna::Rewrite rewrite;
    for (const ulna::NodeView& node : subgraph.nodes()) {
      if (!node.as<op::Conv>()) continue;
      auto program = std::make_shared<const DepthwiseProgram>(node);
      const size_t bytes = program->weights.bytes().size();
      if (bytes > weight_memory_) {
        rewrite.failures.push_back({{node},
                                    "has room for " + std::to_string(weight_memory_) +
                                        " bytes of weights, not " + std::to_string(bytes)});
      } else {
        rewrite.substitutions.push_back({.nodes = {node},
                                         .name = "depthwise",
                                         .inputs = {node.input(0)},
                                         .outputs = {node.output()},
                                         .blob = std::move(program)});
      }
    }
    rewrite.leave_rest_untouched(subgraph);
    return rewrite;
  }

  std::unique_ptr<ulna::Workload> make_workload(const ulna::NodeView& node) const override {
    if (const auto* add = node.as<op::Binary>()) return std::make_unique<Add>(add->bounds);
    return std::make_unique<Depthwise>(
        std::static_pointer_cast<const DepthwiseProgram>(node.blob()));
  }

  void register_factories(ulna::HandleFactoryRegistry& registry) override {
    registry.add(std::make_shared<HandleFactory>());
  }
  std::vector<std::string> factory_preferences() override { return {HandleFactory::name}; }
  std::shared_ptr<ulna::Allocator> default_allocator() override {
    return std::make_shared<DeviceAllocator>();
  }

 private:
  size_t weight_memory_;
};

size_t parse_bytes(const std::string& value) {
  size_t bytes = 0;
  const char* const end = value.data() + value.size();
  const auto [stop, error] = std::from_chars(value.data(), end, bytes);
  if (error != std::errc() || stop != end) {
    throw ulna::Error(ulna::ErrorKind::invalid_argument,
                      "weight_memory must be a number of bytes, not \"" + value + "\"");
  }
  return bytes;
}

ulna::BackendInfo describe() {
  return {.id = "padded",
          .description = "An example: depthwise convolution and addition in padded memory",
          .options = {{"weight_memory", "65536", "The most bytes of weights in one convolution"}},
          .make = [](const ulna::Options&, const ulna::BackendOptionValues& values) {
            return std::make_unique<Backend>(parse_bytes(values.at("weight_memory")));
          }};
}

}  // namespace
}  // namespace padded

ULNA_PLUGIN(padded::describe)
