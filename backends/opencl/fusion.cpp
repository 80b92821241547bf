#include "fusion.hpp"

#include <ranges>
#include <unordered_set>

#include "operators/chain.hpp"
#include "operators/layer.hpp"

namespace ulna::opencl {
namespace {

class Fuser {
 public:
  explicit Fuser(const SubgraphView& subgraph) : subgraph_(subgraph) {
    for (const NodeView& node : subgraph.nodes()) {
      for (size_t i = 0; i < node.input_count(); ++i) readers_.insert({node.input(i).id(), node});
    }
  }

  bool is_free(const NodeView& node) const { return !taken_.contains(node.id()); }

  /// A `Layer` or a `NodeChain` that starts at `node`, and takes all the readers that it can.
  template <class Group>
  Group grow(const NodeView& node) {
    Group group(node);
    for (;;) {
      taken_.insert(group.nodes().back().id());
      const TensorView result = group.nodes().back().output();
      const auto reader = readers_.find(result.id());
      if (subgraph_.use_count(result) != 1 || reader == readers_.end() ||
          !is_free(reader->second) || !group.extend(reader->second)) {
        return group;
      }
    }
  }

 private:
  const SubgraphView& subgraph_;
  /// The first of each tensor.
  std::unordered_map<int32_t, NodeView> readers_;
  std::unordered_set<int32_t> taken_;
};

/// A tensor that only passes from one layer to the input of others can be stored in 16 bits.
void halve_links(const SubgraphView& subgraph, std::vector<Layer>& layers) {
  std::unordered_map<int32_t, std::vector<Layer*>> readers;
  for (Layer& layer : layers) readers[layer.inputs()[0].id()].push_back(&layer);
  for (Layer& layer : layers) {
    const TensorView result = layer.nodes().back().output();
    const std::vector<Layer*>& next = readers[result.id()];
    if (!layer.is_float() || std::ssize(next) != subgraph.use_count(result)) continue;
    layer.write_halves();
    for (Layer* reader : next) reader->read_halves();
  }
}

template <class Group>
Substitution substitution_of(const Group& group, const Target& target) {
  std::vector<std::string> names;
  for (const NodeView& node : group.nodes()) names.push_back(node.name());
  auto recipe = std::make_shared<const Recipe>(group.recipe(target));
  return {group.nodes(),
          join(names, "+"),
          group.inputs(),
          {group.nodes().back().output()},
          std::move(recipe)};
}

}  // namespace

std::vector<Substitution> fuse(const SubgraphView& subgraph, const Target& target) {
  Fuser fuser(subgraph);
  std::vector<Layer> layers;
  // Backwards, so that of two layers that feed an addition, the later takes it.
  for (const NodeView& node : std::views::reverse(subgraph.nodes())) {
    if (Layer::suits(node)) layers.push_back(fuser.grow<Layer>(node));
  }
  if (target.fast_math) halve_links(subgraph, layers);

  std::vector<Substitution> substitutions;
  for (const Layer& layer : std::views::reverse(layers))
    substitutions.push_back(substitution_of(layer, target));
  for (const NodeView& node : subgraph.nodes()) {
    if (!fuser.is_free(node) || !NodeChain::suits(node)) continue;
    const auto chain = fuser.grow<NodeChain>(node);
    if (chain.nodes().size() > 1) substitutions.push_back(substitution_of(chain, target));
  }
  return substitutions;
}

}  // namespace ulna::opencl
