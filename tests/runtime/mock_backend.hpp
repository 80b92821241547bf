#pragma once

#include <functional>
#include <string>
#include <vector>

#include <ulna/backend/backend.hpp>

#include "graph/graph.hpp"
#include "tests/memory/support.hpp"

namespace ulna::test {

/// A back end that computes as `evaluate` does, in any kind of memory. Its workloads fail if their
/// operands are strided, or overlap, where their traits didn't allow it.
struct Mock {
  enum class Memory : uint8_t {
    host,
    padded,
    device,     ///< Dense, with sub-tensors, but reached only by copying.
    importing,  ///< The same, but it exports host memory, and a paired factory imports it.
    dma_buf,    ///< In memfds, which it exports but can't map. It imports host memory.
    sealed,     ///< Neither mapped nor exported.
  };

  Memory memory = Memory::host;
  /// Whether it also takes host handles, as a second choice.
  bool takes_host = false;
  /// Whether its workloads run in place and take strided operands.
  bool flexible = false;
  /// Whether its workloads only queue their work.
  bool asynchronous = false;
  /// Unset, it supports every node.
  std::function<bool(const NodeView&)> supports{};
  std::function<Rewrite(const SubgraphView&)> rewrite{};
  /// Called by each workload that runs.
  std::function<void(const Operands&)> on_run{};
  std::vector<OperatorVersion> operators{};
  std::shared_ptr<Allocator> allocator{};
  /// Receives a line for each thing that its context hears.
  std::vector<std::string>* log = nullptr;
};

/// Options whose back ends are these, called "mock0" and so on, and then `reference`.
Options options_for(std::vector<Mock> mocks);

/// A substitution that any mock can run.
Substitution fuse(const SubgraphView& subgraph, std::vector<NodeView> nodes);

/// Evaluates each node into a tensor of its own, with no runtime involved.
std::vector<Tensor> evaluate_graph(const Graph& graph, const std::vector<Tensor>& inputs);

}  // namespace ulna::test
