#include <algorithm>

#include "base/fail.hpp"
#include "runtime/partition.hpp"
#include "runtime/view_access.hpp"

namespace ulna {
namespace {

class Substituter {
 public:
  explicit Substituter(Partition& partition)
      : partition_(partition),
        graph_(partition.graph),
        states_(graph_.nodes.size(), State::waiting),
        producers_(graph_.values.size(), none),
        computed_by_(graph_.values.size(), none),
        listed_by_(graph_.values.size(), none) {}

  /// In the back end's order, so that the node which it lists first leads the step in reports.
  static Sources sources_of(const std::vector<NodeView>& members) {
    Sources sources;
    for (const NodeView& member : members) {
      for (const int32_t source : node_of(member).sources) {
        // One node of the file often becomes several neighbours.
        if (sources.empty() || sources.back() != source) sources.push_back(source);
      }
    }
    return sources;
  }

  /// The new node takes the place of the last that it replaces.
  void replace(Substitution& substitution) {
    if (substitution.nodes.empty()) reject(substitution, "has no nodes");
    Sources sources = sources_of(substitution.nodes);
    std::ranges::sort(substitution.nodes, {}, &NodeView::id);
    const int place = substitution.nodes.back().id();
    check_operands(substitution, place);

    op::Precompiled op{std::move(substitution.name), {}, std::move(substitution.blob)};
    for (const TensorView& output : substitution.outputs) op.outputs.push_back(output.info());
    const auto first_replaced = static_cast<int32_t>(graph_.replaced.size());
    Assignment merged{.backend = partition_.assignments[place].backend};
    for (const NodeView& member : substitution.nodes) {
      for (Assignment::Refusal& refusal : partition_.assignments[member.id()].refusals) {
        if (std::ranges::count(merged.refusals, refusal) == 0) {
          merged.refusals.push_back(std::move(refusal));
        }
      }
      graph_.replaced.push_back(node_of(member));
      if (member.id() != place) states_[member.id()] = State::replaced;
    }
    graph_.nodes[place] = {op,
                           values_of(substitution.inputs),
                           values_of(substitution.outputs),
                           std::move(sources),
                           first_replaced,
                           static_cast<int32_t>(substitution.nodes.size())};
    partition_.assignments[place] = std::move(merged);
  }

  /// Drops the replaced nodes, and puts each of the rest after those that it reads.
  void finish() {
    for (int node = 0; node < std::ssize(states_); ++node) {
      if (states_[node] == State::replaced) continue;
      for (const ValueId output : graph_.nodes[node].outputs) producers_[index_of(output)] = node;
    }
    for (const ValueId output : graph_.outputs) producer_of(output);
    for (int node = 0; node < std::ssize(states_); ++node) {
      if (states_[node] == State::waiting) order_from(node);
    }
    graph_.nodes = reordered(graph_.nodes);
    partition_.assignments = reordered(partition_.assignments);
  }

 private:
  enum class State : uint8_t { waiting, visiting, ordered, replaced };

  [[noreturn]] static void reject(const Substitution& substitution, const std::string& fault) {
    fail(ErrorKind::backend, "substitution {} {}", quote(substitution.name), fault);
  }

  ValueIds values_of(const std::vector<TensorView>& views) const {
    ValueIds values(views.size());
    std::ranges::transform(views, values.begin(), value_of);
    return values;
  }

  void check_operands(const Substitution& substitution, int place) {
    for (const NodeView& member : substitution.nodes) {
      for (const ValueId output : node_of(member).outputs) computed_by_[index_of(output)] = place;
    }
    for (const TensorView& input : substitution.inputs) {
      if (&ViewAccess::graph(input) != &graph_ || computed_by_[input.id()] == place) {
        reject(substitution, "has an input that doesn't come from the rest of the graph");
      }
      listed_by_[input.id()] = place;
    }
    for (const TensorView& output : substitution.outputs) {
      if (&ViewAccess::graph(output) != &graph_ || computed_by_[output.id()] != place ||
          std::exchange(listed_by_[output.id()], place) == place) {
        reject(substitution, "has an output that its nodes don't compute, or has one twice");
      }
    }
    for (const NodeView& member : substitution.nodes) {
      for (const ValueId input : node_of(member).inputs) {
        const size_t index = index_of(input);
        if (computed_by_[index] != place && listed_by_[index] != place &&
            !graph_.is_constant(input)) {
          reject(substitution,
                 text("lacks the input {}; list all of inputs_of(nodes)", graph_.info(input)));
        }
      }
    }
  }

  int producer_of(ValueId value) const {
    const int producer = producers_[index_of(value)];
    if (const int replacement = computed_by_[index_of(value)];
        producer == none && replacement != none) {
      fail(ErrorKind::backend, "substitution {} lacks the output {}; list all of outputs_of(nodes)",
           quote(graph_.nodes[replacement].as<op::Precompiled>()->title), graph_.info(value));
    }
    return producer;
  }

  /// Depth first, with a stack of its own because a chain may be as long as the graph.
  void order_from(int start) {
    const auto visit = [&](int node) {
      states_[node] = State::visiting;
      path_.push_back({node, 0});
    };
    visit(start);
    while (!path_.empty()) {
      auto& [node, next_input] = path_.back();
      const ValueIds& inputs = graph_.nodes[node].inputs;
      if (next_input == inputs.size()) {
        states_[node] = State::ordered;
        order_.push_back(node);
        path_.pop_back();
        continue;
      }
      const int producer = producer_of(inputs[next_input++]);
      if (producer == none || states_[producer] == State::ordered) continue;
      if (states_[producer] == State::visiting) {
        fail(ErrorKind::backend,
             "its substitutions make a cycle through {}; no path may leave one and come back",
             origin_of(graph_, graph_.nodes[producer]));
      }
      visit(producer);
    }
  }

  template <class Item>
  std::vector<Item> reordered(std::vector<Item>& items) const {
    std::vector<Item> result;
    result.reserve(order_.size());
    for (const int node : order_) result.push_back(std::move(items[node]));
    return result;
  }

  struct Visit {
    int node;
    size_t next_input;
  };

  Partition& partition_;
  Graph& graph_;
  std::vector<State> states_;
  // For each value: the node that gives it, the substitution within which it is computed, and the
  // latest to have listed it as an operand.
  std::vector<int> producers_;
  std::vector<int> computed_by_;
  std::vector<int> listed_by_;
  std::vector<Visit> path_;
  std::vector<int> order_;
};

}  // namespace

void substitute(std::span<Substitution> substitutions, Partition& partition) {
  if (substitutions.empty()) return;
  Substituter substituter(partition);
  for (Substitution& substitution : substitutions) substituter.replace(substitution);
  substituter.finish();
}

}  // namespace ulna
