#include "backends/cpu/workloads/chains.hpp"

#include <algorithm>
#include <optional>
#include <ranges>
#include <string_view>

#include "backends/cpu/workloads/elementwise.hpp"
#include "base/hash_map.hpp"

namespace ulna::cpu {
namespace {

/// A node that may yet join a chain.
struct Link {
  const NodeView* node = nullptr;
  MapStages stages;

  /// Those of the node's inputs that its kernels read.
  auto inputs() const {
    return std::views::iota(0, int{stages[0].source_count}) |
           std::views::transform([this](int i) { return node->input(i); });
  }
};

/// By the ids of their outputs.
using Links = HashMap<int32_t, Link*>;

/// Two float operators that have one kernel. The first's result is the operand `place` of the
/// second, or else either.
struct Pair {
  std::string_view first;
  std::string_view second;
  std::string_view both;
  std::optional<int> place{};
};

constexpr std::array pairs{Pair{"multiply", "add", "multiply+add"},
                           Pair{"subtract", "multiply", "subtract+multiply"},
                           Pair{"add", "divide", "add+divide_into", 1}};

/// Makes the last of `stages` do the work of `next` too, if a kernel can, and if `next` has all the
/// `uses` of its result.
bool absorb(MapStages& stages, const MapStage& next, int uses, const kernels::Kernels& kernels) {
  MapStage& last = stages.back();
  const auto result = static_cast<MapStage::Source>(-std::ssize(stages));
  const kernels::MapConstants& limits = last.mapping.constants;
  if (next.source_count != 2 || std::ranges::count(next.sources, result) != uses ||
      !Bounds{limits.min, limits.max}.unbounded()) {
    return false;
  }
  const int place = next.sources[0] == result ? 0 : 1;
  for (const Pair& pair : pairs) {
    if (last.mapping.kernel != float_mapping(kernels, pair.first).kernel ||
        next.mapping.kernel != float_mapping(kernels, pair.second).kernel ||
        pair.place.value_or(place) != place || (uses == 2 && pair.first != "subtract")) {
      continue;
    }
    last.mapping = float_mapping(kernels, uses == 2 ? "squared_difference" : pair.both,
                                 next.mapping.constants);
    if (uses == 1) last.sources[last.source_count++] = next.sources[1 - place];
    return true;
  }
  return false;
}

/// Grows a chain backwards from its last link.
class ChainFinder {
 public:
  ChainFinder(const SubgraphView& subgraph, const Links& by_output, Link& last)
      : subgraph_(subgraph), by_output_(by_output) {
    take(last);
    while (Link* next = next_link()) take(*next);
  }

  /// Takes the links from those that others may use.
  Chain finish(const kernels::Kernels& kernels) {
    Chain chain{{}, inputs_, links_[0]->node->output()};
    std::ranges::reverse(links_);
    // The stage that gives each link's result.
    std::array<int, max_map_stages> ends{};
    for (size_t i = 0; i < links_.size(); ++i) {
      const int first = static_cast<int>(chain.stages.size());
      for (MapStage stage : links_[i]->stages) {
        for (MapStage::Source& source : std::span(stage.sources).first(stage.source_count)) {
          source = static_cast<MapStage::Source>(
              source < 0 ? source - first : source_of(links_[i]->node->input(source), ends));
        }
        // A table may be made from a view, which won't last.
        Constant& table = stage.mapping.table;
        if (table && links_.size() > 1) table = table.pinned(links_[i]->node->context());
        const bool joins = i > 0 && links_[i]->stages.size() == 1 &&
                           absorb(chain.stages, stage,
                                  subgraph_.use_count(links_[i - 1]->node->output()), kernels);
        if (!joins) chain.stages.push_back(std::move(stage));
      }
      ends[i] = static_cast<int>(chain.stages.size()) - 1;
      chain.nodes.push_back(*links_[i]->node);
    }
    for (Link* link : links_) link->node = nullptr;
    return chain;
  }

 private:
  int source_of(const TensorView& tensor, std::span<const int> ends) const {
    for (size_t i = 0; i < links_.size(); ++i) {
      if (links_[i]->node->output() == tensor) return ~ends[i];
    }
    return static_cast<int>(std::ranges::find(inputs_, tensor) - inputs_.begin());
  }

  std::vector<TensorView> inputs_with(const Link& link) const {
    std::vector<TensorView> inputs = inputs_;
    std::erase(inputs, link.node->output());
    for (const TensorView& input : link.inputs()) {
      if (std::ranges::count(inputs, input) == 0) inputs.push_back(input);
    }
    return inputs;
  }

  void take(Link& link) {
    inputs_ = inputs_with(link);
    links_.push_back(&link);
    stage_count_ += link.stages.size();
  }

  bool can_take(const Link& link) const {
    const TensorView result = link.node->output();
    int64_t uses = 0;
    for (const Link* reader : links_) uses += std::ranges::count(reader->inputs(), result);
    if (uses != subgraph_.use_count(result) ||
        result.info().shape != links_[0]->node->output_info().shape ||
        stage_count_ + link.stages.size() > max_map_stages) {
      return false;
    }
    const std::vector<TensorView> inputs = inputs_with(link);
    const auto is_walked = [](const TensorView& x) { return x.info().shape.elements() != 1; };
    return inputs.size() <= max_map_inputs &&
           std::ranges::count_if(inputs, is_walked) <= kernels::Map::max_inputs;
  }

  /// All that read it are in the chain already, so the links stay in reverse order.
  Link* next_link() const {
    for (const TensorView& input : inputs_) {
      const auto found = by_output_.find(input.id());
      Link* link = found == by_output_.end() ? nullptr : found->second;
      if (link != nullptr && link->node != nullptr && can_take(*link)) return link;
    }
    return nullptr;
  }

  const SubgraphView& subgraph_;
  const Links& by_output_;
  std::vector<Link*> links_;
  std::vector<TensorView> inputs_;
  size_t stage_count_ = 0;
};

}  // namespace

std::vector<Chain> find_chains(const SubgraphView& subgraph, const std::vector<bool>& is_taken,
                               const Target& target) {
  std::vector<Link> links;
  for (const NodeView& node : subgraph.nodes()) {
    if (is_taken[node.id()] || node.output_count() != 1 || node.output_info().shape.elements() < 2)
      continue;
    MapStages stages = stages_of(node, *target.kernels);
    // An error must name its own node.
    if (!stages.empty() && !stages[0].mapping.divides) links.push_back({&node, std::move(stages)});
  }
  Links by_output;
  for (Link& link : links) by_output[link.node->output().id()] = &link;
  std::vector<Chain> chains;
  for (Link& last : std::views::reverse(links)) {
    if (last.node == nullptr) continue;
    Chain chain = ChainFinder(subgraph, by_output, last).finish(*target.kernels);
    if (chain.nodes.size() > 1 || chain.inputs.size() > 1) chains.push_back(std::move(chain));
  }
  return chains;
}

}  // namespace ulna::cpu
