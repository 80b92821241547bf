#pragma once

#include <memory>
#include <span>

#include <ulna/backend/profiler.hpp>
#include <ulna/report.hpp>
#include <ulna/tensor.hpp>

#include "graph/graph.hpp"
#include "runtime/gl_ports.hpp"

namespace ulna {

class Runtime;

/// One graph, ready to run. Making it assigns nodes to back ends (partition.cpp), turns them into
/// steps (schedule.cpp), finds the tensors that can be one (share_memory.cpp), and plans the arena
/// (working_memory.cpp). `execute` launches an `Execution`. It holds no arena between runs.
class Plan {
 public:
  /// Throws `unsupported`, listing every source node that no back end takes. If the graph has
  /// extents that move, `samples` is the value of their formulas, whose symbols must outlive it.
  Plan(const Context& context, std::shared_ptr<const Runtime> runtime, Graph graph,
       FormulaValues samples = {});
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;
  ~Plan();

  /// The tensors must have the types and shapes of the graph's inputs and outputs. An output may
  /// overlap an input, at the cost of a copy unless a step updates it in place. It may not overlap
  /// another output. Any number of threads may call this at once, and a step may run another plan.
  ///
  /// Steps are numbered as in `report()`, from `profiler->step()`, which is left at the next free
  /// number.
  ///
  /// `values` gives any extents that move. For some it throws `MustBeFixed`, before any work.
  void execute(const Context& context, std::span<const Tensor> inputs,
               std::span<const Tensor> outputs, Profiler* profiler = nullptr,
               FormulaValues values = {}, const GlPorts& gl = {}) const;

  /// Whether a GL object can stand in for this port, because only its device reads or writes that.
  bool takes_gl_input(size_t port) const;
  bool takes_gl_output(size_t port) const;

  /// The graph as the back ends rewrote it. Its inputs and outputs are the original's.
  const Graph& graph() const;
  PlanReport report() const;
  /// Whether some node went to a later back end than the first.
  bool falls_back() const;
  /// What a run at the samples takes from the pools.
  size_t arena_bytes() const;

 private:
  struct State;
  std::shared_ptr<const Runtime> runtime_;
  /// What the back ends' contexts know it by.
  uint64_t id_;
  std::unique_ptr<State> state_;
};

}  // namespace ulna
