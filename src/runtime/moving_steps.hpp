#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "runtime/schedule.hpp"

namespace ulna {

/// Fixes every attribute of `graph` at its sample, as back ends see it, and gives the operators
/// that had moved, each with its node's first output.
std::vector<std::pair<ValueId, Op>> take_moving_operators(Graph& graph);

/// Fills in `Schedule::moving_operators`, once back ends have rewritten the graph. Throws
/// `MustBeFixed` if one has fused a node that the shapes of its operands don't describe.
void find_moving_operators(std::vector<std::pair<ValueId, Op>> taken, Schedule& schedule);

/// The workloads that are made again for new extents, for one execution. It keeps the latest few
/// sets, so that a caller who comes back to some extents allocates nothing.
class MovingSteps {
 public:
  struct Remade {
    std::unique_ptr<Workload> workload;
    uint64_t scratch_bytes;
  };

  explicit MovingSteps(const Schedule& schedule);

  /// Indices into `Schedule::steps`.
  const std::vector<int>& steps() const { return steps_; }
  /// One for each of `steps`, valid until the next call. Throws `MustBeFixed` if a back end doesn't
  /// take a step at these extents, or can't take its operands where they lie.
  std::span<const Remade> workloads_at(const Context& context, FormulaValues values);
  /// The schedule's graph with these extents, valid until the next call.
  const Graph& graph_at(FormulaValues values);

 private:
  static constexpr size_t max_kept = 8;

  struct Workloads {
    std::vector<int64_t> values;
    std::vector<Remade> remade;
  };

  Remade remake(const Context& context, const Step& step, const Graph& graph) const;

  const Schedule& schedule_;
  std::vector<int> steps_;
  /// The most recently used comes first.
  std::vector<Workloads> kept_;
  std::optional<Graph> graph_;
  std::optional<FoldMemory> folds_;
};

}  // namespace ulna
