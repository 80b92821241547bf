#include "runtime/partition.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "base/fail.hpp"
#include "ops/op.hpp"
#include "runtime/view_access.hpp"

namespace ulna {
namespace {

Support ask(const BackendEntry& entry, const NodeView& view) {
  const auto known = std::ranges::find(entry.operators, view.kind(), &OperatorVersion::kind);
  if (known == entry.operators.end()) {
    return Support::no(text("doesn't implement {}", view.kind()));
  }
  if (known->version < view.version()) {
    return Support::no(text("implements version {} of {}, but the node needs version {}",
                            known->version, view.kind(), view.version()));
  }
  return entry.backend->supports(view);
}

std::vector<int> count_uses(const Graph& graph) {
  std::vector<int> counts(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId input : node.inputs) ++counts[index_of(input)];
  }
  for (const ValueId output : graph.outputs) ++counts[index_of(output)];
  return counts;
}

/// Gives one back end those that it takes of the nodes that earlier ones left.
class Partitioner {
 public:
  Partitioner(const Context& context, Partition& partition, const Runtime& runtime, int backend)
      : context_(context),
        partition_(partition),
        graph_(partition.graph),
        entry_(runtime.backends()[backend]),
        backend_(backend) {}

  void assign_nodes() {
    if (!claim_supported_nodes()) return;
    const std::vector<int> use_counts = count_uses(graph_);
    on_offer_.resize(graph_.nodes.size());
    for (std::vector<NodeView>& nodes : subgraphs()) {
      offer(ViewAccess::subgraph(std::move(nodes), use_counts));
    }
    substitute(substitutions_, partition_);
  }

 private:
  bool claim_supported_nodes() {
    bool any = false;
    for (size_t node = 0; node < graph_.nodes.size(); ++node) {
      if (partition_.assignments[node].backend != none) continue;
      Support support = ask(entry_, node_view(context_, graph_, node));
      if (support.supported) {
        partition_.assignments[node].backend = backend_;
        any = true;
      } else {
        refuse(node, std::move(support.reason));
      }
    }
    return any;
  }

  void refuse(size_t node, std::string reason) {
    Assignment& assignment = partition_.assignments[node];
    assignment.backend = none;
    assignment.refusals.push_back(
        {backend_, reason.empty() ? "gave no reason" : std::move(reason)});
  }

  /// Groups the claimed nodes by the most times that a path to them leaves the back end. That count
  /// rises on any path that leaves and comes back, so no such path joins two nodes of one group.
  std::vector<std::vector<NodeView>> subgraphs() const {
    struct Arrival {
      int exits = 0;
      bool inside = false;
    };
    std::vector<Arrival> arrivals(graph_.values.size());
    std::vector<std::vector<NodeView>> groups;
    for (size_t node = 0; node < graph_.nodes.size(); ++node) {
      const bool inside = partition_.assignments[node].backend == backend_;
      int exits = 0;
      for (const ValueId input : graph_.nodes[node].inputs) {
        const Arrival& from = arrivals[index_of(input)];
        exits = std::max(exits, from.exits + (from.inside && !inside ? 1 : 0));
      }
      for (const ValueId output : graph_.nodes[node].outputs) {
        arrivals[index_of(output)] = {exits, inside};
      }
      if (!inside) continue;
      if (exits == std::ssize(groups)) groups.emplace_back();
      groups[exits].push_back(node_view(context_, graph_, node));
    }
    return groups;
  }

  void offer(const SubgraphView& subgraph) {
    for (const NodeView& node : subgraph.nodes()) on_offer_[node.id()] = true;
    Rewrite rewrite = entry_.backend->rewrite(subgraph);

    account_for(rewrite.untouched);
    for (const Rewrite::Failure& failure : rewrite.failures) {
      account_for(failure.nodes);
      for (const NodeView& node : failure.nodes) refuse(node.id(), failure.reason);
    }
    for (Substitution& substitution : rewrite.substitutions) {
      account_for(substitution.nodes);
      substitutions_.push_back(std::move(substitution));
    }
    for (const NodeView& node : subgraph.nodes()) {
      if (!on_offer_[node.id()]) continue;
      fail(ErrorKind::backend, "its rewrite leaves out {}; call leave_rest_untouched",
           node.origin());
    }
  }

  void account_for(const std::vector<NodeView>& nodes) {
    for (const NodeView& node : nodes) {
      if (&ViewAccess::graph(node) != &graph_ || node.id() >= std::ssize(on_offer_) ||
          !on_offer_[node.id()]) {
        fail(ErrorKind::backend, "its rewrite has a node twice, or one from outside the subgraph");
      }
      on_offer_[node.id()] = false;
    }
  }

  const Context& context_;
  Partition& partition_;
  const Graph& graph_;
  const BackendEntry& entry_;
  int backend_;
  /// The nodes of the present subgraph that no part of its rewrite has accounted for.
  std::vector<bool> on_offer_;
  std::vector<Substitution> substitutions_;
};

/// Nodes that are refused in the same words share a line, which names the first few.
void check_all_assigned(const Partition& partition, const Runtime& runtime) {
  constexpr size_t most_named = 5;
  std::map<std::string, std::vector<std::string>> origins_by_reason;
  for (size_t node = 0; node < partition.assignments.size(); ++node) {
    if (partition.assignments[node].backend != none) continue;
    std::vector<std::string> reasons;
    for (const auto& [backend, reason] : partition.assignments[node].refusals) {
      reasons.push_back(text("{} {}", runtime.id_of(backend), reason));
    }
    origins_by_reason[join(reasons, "; ")].push_back(
        origin_of(partition.graph, partition.graph.nodes[node]));
  }
  if (origins_by_reason.empty()) return;

  std::string lines;
  for (auto& [reasons, origins] : origins_by_reason) {
    origins.erase(std::unique(origins.begin(), origins.end()), origins.end());
    const size_t named = std::min(origins.size(), most_named);
    lines +=
        text("\n  {}{}: {}", join(std::span(origins).first(named)),
             named < origins.size() ? text(" and {} more", origins.size() - named) : "", reasons);
  }
  fail(ErrorKind::unsupported,
       "no back end in the list takes these nodes; add \"reference\" to it, which takes any:{}",
       lines);
}

}  // namespace

int64_t multiply_adds(const Graph& graph, const Node& node) {
  int64_t total = 0;
  for (const Node& member :
       std::span(graph.replaced).subspan(node.first_replaced, node.replaced_count))
    total += multiply_adds(graph, member);
  if (node.outputs.empty() || node.is<op::Precompiled>()) return total;
  if (node.inputs.size() < 2) return 0;
  std::vector<ValueInfo> inputs;
  inputs.reserve(node.inputs.size());
  std::vector<const ValueInfo*> addresses;
  addresses.reserve(node.inputs.size());
  for (const ValueId id : node.inputs) addresses.push_back(&inputs.emplace_back(graph.info(id)));
  return node.op.multiply_adds(addresses, graph.shape(node.outputs[0]));
}

Partition partition(const Context& context, Graph graph, const Runtime& runtime) {
  const size_t count = graph.nodes.size();
  Partition result{std::move(graph), std::vector<Assignment>(count)};
  for (int backend = 0; backend < std::ssize(runtime.backends()); ++backend) {
    on_behalf_of(runtime.backends()[backend],
                 [&] { Partitioner(context, result, runtime, backend).assign_nodes(); });
  }
  check_all_assigned(result, runtime);
  return result;
}

}  // namespace ulna
