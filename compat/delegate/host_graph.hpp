#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include <ulna/model.hpp>

#include "litert.hpp"

namespace ulna::delegate {

/// One of LiteRT's subgraphs, as it was before any node was replaced.
class HostGraph {
 public:
  /// Some nodes as a model, and which of LiteRT's tensors it meets.
  struct Submodel {
    Model model;
    std::vector<int> inputs;
    std::vector<int> outputs;
    std::vector<int> variables;
  };

  struct HostNode {
    std::vector<int> inputs;
    std::vector<int> outputs;
    std::vector<int> intermediates;
    int32_t code;
    int32_t version;
    std::string custom_name;
    const std::byte* options;
    std::span<const uint8_t> custom_options;
  };

  /// Only while a delegate is being applied.
  explicit HostGraph(litert::Context& context);

  /// In running order.
  const std::vector<int>& plan() const { return plan_; }
  const HostNode& node(int index) const { return nodes_.at(index); }
  std::string describe(int index) const;

  /// Writes the nodes out as a TFLite file, and loads that. Its inputs have their present ranks,
  /// and any extents. Throws `unsupported` if Ulna can't run one of them.
  Submodel extract(std::span<const int> nodes, std::span<const int> outputs) const;

 private:
  void add_with_weights(int index, std::vector<int>& nodes) const;

  litert::Context& context_;
  bool is_litert_;
  std::vector<int> plan_;
  std::unordered_map<int, HostNode> nodes_;
  /// The nodes that only expand weights, by their results.
  std::unordered_map<int, int> expansions_;
};

}  // namespace ulna::delegate
