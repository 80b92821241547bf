#pragma once

#include <memory>
#include <optional>

#include <ulna/session.hpp>

#include "host_graph.hpp"
#include "preferences.hpp"

namespace ulna::delegate {

/// The shapes that a submodel's inputs now have in LiteRT.
std::map<std::string, Shape> input_shapes(const litert::Context& context,
                                          const HostGraph::Submodel& submodel);

/// An array that LiteRT may take over.
litert::Ints* new_array(std::span<const int> items);

/// One node of LiteRT's, which stands for a partition.
class DelegateKernel {
 public:
  DelegateKernel(std::shared_ptr<const HostGraph> graph, const litert::Partition& partition,
                 const Preferences& preferences);

  /// Sizes the outputs, whenever the inputs have been resized.
  void prepare(litert::Context& context);
  void invoke(litert::Context& context);

 private:
  std::shared_ptr<const HostGraph> graph_;
  std::vector<int> nodes_;
  std::vector<int> outputs_;
  Options options_;
  std::string dot_file_;
  std::optional<HostGraph::Submodel> submodel_;
  std::optional<Session> session_;
  /// Absent if only a run can tell.
  std::optional<std::vector<TensorInfo>> results_;
};

}  // namespace ulna::delegate
