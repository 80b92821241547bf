#include "backends/cpu/workloads/interleave.hpp"

#include "base/hash_map.hpp"

namespace ulna::cpu {
namespace {

/// Whether `view` only swaps the last two axes of a tensor whose rows are in pairs.
bool swaps_pairs(const op::View& view, const Shape& input) {
  const int rank = input.rank();
  if (rank < 2 || input[rank - 2] != 2 || view.shape.rank() != rank) return false;
  for (int axis = 0; axis < rank; ++axis) {
    const int source = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    if (view.axes[axis] != source || view.shape[axis] != input[source] || view.starts[axis] != 0 ||
        view.steps[axis] != 1) {
      return false;
    }
  }
  return true;
}

/// Whether `node` joins two halves of rows, which have `channels` each.
bool joins_halves(const NodeView& node, int64_t channels) {
  const auto* concat = node.as<op::Concat>();
  return concat != nullptr && node.input_count() == 2 &&
         concat->axis == node.output_info().shape.rank() - 1 &&
         node.input_info(0).shape.back() == channels && node.input_info(1).shape.back() == channels;
}

class InterleavingWorkload final : public CpuWorkload {
 public:
  InterleavingWorkload(const NodeView& node, const Target& target)
      : bytes_(size_of(node.output_info().type)),
        kernel_(bytes_ == 1 ? target.kernels->moves.interleave_bytes
                            : target.kernels->moves.interleave),
        channels_(node.input_info().shape.back()),
        rows_(node.input_info().shape.elements() / channels_) {
    traits_ = {.kernel = "interleave", .strided_inputs = {0, 1}};
    threads_ = target.threads_for(static_cast<double>(node.output_info().bytes()) / 16);
  }

 private:
  void compute(const Operands& operands) const override {
    const int64_t stride = 2 * channels_ * bytes_;
    parallel_ranges(operands.context, threads_, rows_, 1, [&](int64_t first, int64_t count, int) {
      const auto block_of = [&](const TensorHandle* input) {
        return kernels::Block{data_of(input) + first * row_stride(input),
                              row_stride(input),
                              data_of(operands.outputs[0]) + first * stride,
                              stride,
                              count,
                              channels_};
      };
      const kernels::Block second = block_of(operands.inputs[1]);
      kernel_(block_of(operands.inputs[0]), second.from, second.from_stride);
    });
  }

  int64_t bytes_;
  decltype(kernels::Moves::interleave) kernel_;
  int64_t channels_;
  int64_t rows_;
};

}  // namespace

std::vector<Shuffle> find_shuffles(const SubgraphView& subgraph) {
  std::vector<Shuffle> shuffles;
  // By the ids of results that have one use.
  HashMap<int32_t, const NodeView*> producers;
  const auto producer_of = [&](const NodeView& reader) {
    const auto found = producers.find(reader.input(0).id());
    return found == producers.end() ? nullptr : found->second;
  };
  for (const NodeView& node : subgraph.nodes()) {
    if ((node.as<op::Concat>() || node.as<op::Reshape>()) && subgraph.use_count(node.output()) == 1)
      producers[node.output().id()] = &node;
    const auto* view = node.as<op::View>();
    if (view == nullptr || !swaps_pairs(*view, node.input_info().shape)) continue;
    const TensorInfo& input = node.input_info();
    const NodeView* reshape = producer_of(node);
    if (!reshape || !reshape->as<op::Reshape>() || input.shape.elements() == 0) continue;
    const NodeView* concat = producer_of(*reshape);
    if (!concat || !joins_halves(*concat, input.shape.back())) continue;
    if (size_of(input.type) != 1 && size_of(input.type) != 4) continue;
    shuffles.push_back(
        {{*concat, *reshape, node}, {concat->input(0), concat->input(1)}, node.output()});
  }
  return shuffles;
}

WorkloadPointer make_interleaving(const NodeView& node, const Target& target) {
  // Extents may have moved since the nodes were fused.
  const std::vector<NodeView> nodes = node.replaced();
  const Shape& pairs = nodes.back().input_info().shape;
  if (pairs.elements() == 0 || !joins_halves(nodes.front(), pairs.back()) ||
      !swaps_pairs(*nodes.back().as<op::View>(), pairs)) {
    return nullptr;
  }
  return std::make_unique<InterleavingWorkload>(node, target);
}

}  // namespace ulna::cpu
