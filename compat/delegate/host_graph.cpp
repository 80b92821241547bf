#include "host_graph.hpp"

#include <algorithm>
#include <unordered_set>

#include "base/fail.hpp"
#include "operator_options.hpp"

namespace ulna::delegate {
namespace {

using flatbuffers::Offset;
using litert::items_of;

/// The file's code for each of the C interface's types. Strings, handles and the like have none.
constexpr auto stored_types = std::to_array<int8_t>(
    {-1, 0, 2, 3, 4, -1, 6, 7, 8, 9, 1, 10, -1, 12, -1, -1, 15, 16, 17, 18, 19, 20});

std::vector<int> copy_of(const litert::Ints* array) {
  return {items_of(array).begin(), items_of(array).end()};
}

bool is_constant(const litert::Tensor& tensor) {
  return tensor.allocation == litert::Allocation::mapped;
}

class FileWriter {
 public:
  FileWriter(const litert::Context& context, bool is_litert)
      : context_(context), is_litert_(is_litert) {}

  void add_node(const HostGraph::HostNode& node) {
    const auto code = static_cast<wire::Builtin>(node.code);
    const bool is_custom = code == wire::Builtin::CUSTOM;
    check_supported(!may_hide_quant_spec(node),
                    "its 2-bit weights may have a quant_spec, which its version doesn't show");
    const auto name = builder_.CreateString(node.custom_name);
    const StoredOptions options =
        is_custom ? StoredOptions{}
                  : write_options({code, node.version, node.options, is_litert_}, builder_);
    const auto inputs = list(node.inputs);
    const auto outputs = list(node.outputs);
    const auto intermediates = list(node.intermediates);
    const auto custom =
        builder_.CreateVector(node.custom_options.data(), node.custom_options.size());
    operators_.push_back(wire::CreateOperator(builder_, codes_.size(), inputs, outputs,
                                              options.type, options.table, custom, intermediates));
    codes_.push_back(wire::CreateCode(builder_, 0, name, node.version, code));
  }

  Model finish(const std::vector<int>& input_tensors, const std::vector<int>& output_tensors) {
    const auto inputs = list(input_tensors);
    const auto outputs = list(output_tensors);
    const auto tensors = builder_.CreateVector(tensors_);
    const auto subgraph =
        wire::CreateSubgraph(builder_, tensors, inputs, outputs, builder_.CreateVector(operators_));
    const auto subgraphs = builder_.CreateVector(&subgraph, 1);
    const auto codes = builder_.CreateVector(codes_);
    wire::FinishModelBuffer(builder_, wire::CreateModel(builder_, 3, codes, subgraphs));
    return Model::from_bytes(
        std::as_bytes(std::span(builder_.GetBufferPointer(), builder_.GetSize())),
        {.external_buffers = weights_});
  }

 private:
  /// LiteRT heeds a `quant_spec` even in a file that understates the operator's version, where it
  /// isn't safe to look for one. The only kind that it accepts is for 2-bit weights.
  bool may_hide_quant_spec(const HostGraph::HostNode& node) const {
    return static_cast<wire::Builtin>(node.code) == wire::Builtin::FULLY_CONNECTED &&
           node.version < quant_spec_version && node.inputs.size() > 1 && node.inputs[1] >= 0 &&
           context_.tensors[node.inputs[1]].type == litert::Tensor::int2;
  }

  template <class T>
  auto vector_of(const litert::Array<T>* array) {
    return builder_.CreateVector(items_of(array).data(), items_of(array).size());
  }

  Offset<flatbuffers::Vector<int32_t>> list(std::vector<int> tensors) {
    for (int& index : tensors) index = number_of(index);
    return builder_.CreateVector(tensors);
  }

  int number_of(int index) {
    if (index < 0) return index;
    const auto [entry, is_new] = numbers_.try_emplace(index, tensors_.size());
    const int number = entry->second;
    if (!is_new) return number;
    // Writing it may add the tensors of its scales.
    tensors_.emplace_back();
    const Offset<wire::Tensor> written = write(context_.tensors[index]);
    tensors_[number] = written;
    return number;
  }

  Offset<wire::Quantization> write_quantization(const litert::Tensor& tensor) {
    if (tensor.scheme == litert::Scheme::none) return 0;
    if (tensor.scheme == litert::Scheme::affine)
      return write(*static_cast<const litert::Affine*>(tensor.quantization));
    const auto& blocks = *static_cast<const litert::Blockwise*>(tensor.quantization);
    check_supported(blocks.block_size > 0, "blocks of more than one axis");
    const int scales = number_of(blocks.scales);
    const int zero_points = number_of(blocks.zero_points);
    const auto table = wire::CreateBlocks(builder_, scales, zero_points, blocks.block_size);
    return wire::CreateQuantization(builder_, 0, 0, wire::Scheme::Blocks, table.Union());
  }

  Offset<wire::Quantization> write(const litert::Affine& affine) {
    const auto scales = vector_of(affine.scales);
    const std::vector<int64_t> zero_points(items_of(affine.zero_points).begin(),
                                           items_of(affine.zero_points).end());
    return wire::CreateQuantization(builder_, scales, builder_.CreateVector(zero_points),
                                    wire::Scheme::NONE, 0, affine.axis);
  }

  Offset<wire::Sparsity> write(const litert::Sparsity& sparsity) {
    std::vector<Offset<wire::Level>> levels;
    for (const litert::SparseLevel& level : std::span(sparsity.levels, sparsity.level_count)) {
      const auto indices = [&](const litert::Ints* array) {
        return wire::CreateInts(builder_, vector_of(level.compressed != 0 ? array : nullptr))
            .Union();
      };
      const auto segments = indices(level.segments);
      levels.push_back(wire::CreateLevel(builder_, level.compressed != 0, level.extent,
                                         wire::Indices::Ints, segments, wire::Indices::Ints,
                                         indices(level.indices)));
    }
    const auto order = vector_of(sparsity.order);
    const auto blocked_axes = vector_of(sparsity.blocked_axes);
    return wire::CreateSparsity(builder_, order, blocked_axes, builder_.CreateVector(levels));
  }

  Offset<wire::Tensor> write(const litert::Tensor& tensor) {
    check_supported(tensor.type >= 0 && tensor.type < std::ssize(stored_types) &&
                        stored_types[tensor.type] >= 0,
                    "a tensor of LiteRT's type {}", tensor.type);
    check_supported(tensor.scheme <= litert::Scheme::blockwise, "LiteRT's quantisation of kind {}",
                    static_cast<int>(tensor.scheme));
    uint32_t buffer = 0;
    if (is_constant(tensor)) {
      weights_.emplace_back(tensor.data, tensor.bytes);
      buffer = weights_.size();
    }
    const auto shape = vector_of(tensor.shape);
    const auto name = builder_.CreateString(tensor.name != nullptr ? tensor.name : "");
    const auto quantization = write_quantization(tensor);
    const auto sparsity = tensor.sparsity != nullptr ? write(*tensor.sparsity) : 0;
    const auto free_shape = builder_.CreateVector(std::vector(items_of(tensor.shape).size(), -1));
    wire::TensorBuilder table(builder_);
    table.add_shape(shape);
    table.add_type(stored_types[tensor.type]);
    table.add_name(name);
    table.add_quantization(quantization);
    table.add_variable(tensor.is_variable);
    table.add_sparsity(sparsity);
    table.add_free_shape(free_shape);
    table.add_external_buffer(buffer);
    return table.Finish();
  }

  const litert::Context& context_;
  bool is_litert_;
  flatbuffers::FlatBufferBuilder builder_;
  std::unordered_map<int, int> numbers_;
  std::vector<Offset<wire::Tensor>> tensors_;
  /// The host's own, which outlast its delegates' kernels.
  std::vector<std::span<const std::byte>> weights_;
  std::vector<Offset<wire::Code>> codes_;
  std::vector<Offset<wire::Operator>> operators_;
};

}  // namespace

HostGraph::HostGraph(litert::Context& context) : context_(context), is_litert_(is_litert(context)) {
  litert::Ints* plan = nullptr;
  check_argument(context.get_plan(&context, &plan) == litert::Status::ok, "LiteRT gave no plan");
  plan_ = copy_of(plan);
  for (const int index : plan_) {
    litert::Node* source = nullptr;
    litert::Registration* kind = nullptr;
    check_argument(context.get_node(&context, index, &source, &kind) == litert::Status::ok,
                   "LiteRT gave no node {}", index);
    const HostNode& added = nodes_[index] = {
        copy_of(source->inputs),
        copy_of(source->outputs),
        copy_of(source->intermediates),
        kind->code,
        kind->version,
        kind->custom_name != nullptr ? kind->custom_name : "",
        source->options,
        {source->custom_options, static_cast<size_t>(source->custom_options_size)}};
    const auto code = static_cast<wire::Builtin>(added.code);
    if ((code == wire::Builtin::DEQUANTIZE || code == wire::Builtin::DENSIFY) &&
        added.inputs.size() == 1 && added.outputs.size() == 1 && added.inputs[0] >= 0 &&
        (is_constant(context.tensors[added.inputs[0]]) || expansions_.contains(added.inputs[0]))) {
      expansions_[added.outputs[0]] = index;
    }
  }
}

std::string HostGraph::describe(int index) const {
  const HostNode& described = node(index);
  const std::string builtin = wire::EnumNameBuiltin(static_cast<wire::Builtin>(described.code));
  return text("node {}, {}", index,
              described.custom_name.empty() ? builtin : quote(described.custom_name));
}

// Each submodel expands its own weights, so that they are constants there too.
void HostGraph::add_with_weights(int index, std::vector<int>& nodes) const {
  if (std::ranges::count(nodes, index) > 0) return;
  for (const int input : node(index).inputs) {
    if (expansions_.contains(input)) add_with_weights(expansions_.at(input), nodes);
  }
  nodes.push_back(index);
}

HostGraph::Submodel HostGraph::extract(std::span<const int> nodes,
                                       std::span<const int> outputs) const {
  std::vector<int> all;
  for (const int index : nodes) add_with_weights(index, all);
  FileWriter writer(context_, is_litert_);
  std::vector<int> inputs;
  std::vector<int> variables;
  std::unordered_set<int> known{-1};
  for (const int index : all) {
    writer.add_node(node(index));
    for (const int input : node(index).inputs) {
      if (!known.insert(input).second || is_constant(context_.tensors[input])) continue;
      (context_.tensors[input].is_variable ? variables : inputs).push_back(input);
    }
    known.insert(node(index).outputs.begin(), node(index).outputs.end());
  }
  std::vector<int> results(outputs.begin(), outputs.end());
  Model model = writer.finish(inputs, results);
  return {std::move(model), std::move(inputs), std::move(results), std::move(variables)};
}

}  // namespace ulna::delegate
