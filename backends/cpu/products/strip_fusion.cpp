#include "backends/cpu/products/strip_fusion.hpp"

#include <algorithm>
#include <utility>

#include "graph/fold.hpp"

namespace ulna::cpu {
namespace {

bool is_gating(const NodeView* node) {
  using enum UnaryKind;
  const auto* op = node ? node->as<op::Unary>() : nullptr;
  return op &&
         (op->kind == swish || op->kind == gelu || op->kind == gelu_tanh || op->kind == sigmoid);
}

/// Whether a view only takes a range of the last axis, which starts where a strip does.
bool takes_whole_strips(const op::View& view, const Shape& input) {
  if (view.shape.rank() != input.rank() || view.starts.back() % strip_grain != 0) return false;
  for (int axis = 0; axis < input.rank(); ++axis) {
    const bool whole = view.shape[axis] == input[axis] || axis == input.rank() - 1;
    if (view.axes[axis] != axis || view.steps[axis] != 1 || !whole) return false;
  }
  return true;
}

/// Whether one quantised input serves both.
bool read_input_alike(const StripProductSpec& a, const StripProductSpec& b) {
  const StripSource& x = a.product.weights;
  const StripSource& y = b.product.weights;
  return a.precision == b.precision && x.storage == y.storage && x.format.block == y.format.block;
}

}  // namespace

StripMatcher::StripMatcher(const SubgraphView& subgraph, const Target& target)
    : subgraph_(subgraph),
      prefers_bfloat16_(target.fast_math && target.kernels->bfloat16s != nullptr) {
  for (const NodeView& node : subgraph.nodes()) {
    if (node.as<op::BlockMatMul>() || node.as<op::MatMul>() || node.as<op::Normalize>() ||
        node.as<op::View>() || node.as<op::Gather>() || is_gating(&node)) {
      producers_[node.output().id()] = &node;
    }
  }
}

bool StripMatcher::take(const NodeView& node, EpilogueMatcher& epilogues) {
  // The first node that is asked for has the greatest id.
  if (taken_.empty()) taken_.resize(node.id() + 1);
  if (taken_[node.id()]) return true;
  std::optional<StripFusion> fusion = match_product(node, epilogues);
  if (!fusion) fusion = match_gate(node, 0);
  if (!fusion) fusion = match_gate(node, 1);
  if (!fusion) fusion = match_tied_gather(node);
  if (!fusion) return false;
  for (const NodeView& member : fusion->nodes) taken_[member.id()] = true;
  // The step keeps its weights, but a profile counts the bytes of only those that are listed.
  for (const NodeView& member : fusion->nodes) {
    if (!member.as<op::BlockMatMul>()) continue;
    fusion->inputs.insert(fusion->inputs.end(), {member.input(1), member.input(2)});
  }
  fusions_.push_back(std::move(*fusion));
  return true;
}

std::vector<StripFusion> StripMatcher::finish() && {
  return std::move(fusions_);
}

const NodeView* StripMatcher::producer(const TensorView& tensor, int uses) const {
  const auto found = producers_.find(tensor.id());
  return found != producers_.end() && subgraph_.use_count(tensor) == uses ? found->second : nullptr;
}

StripMatcher::Side StripMatcher::side_of(const TensorView& tensor) const {
  const NodeView* node = producer(tensor);
  const auto* view = node ? node->as<op::View>() : nullptr;
  if (!view) return {node};
  const bool slices = takes_whole_strips(*view, node->input_info().shape);
  return {slices ? producer(node->input(0), 2) : nullptr, node};
}

std::optional<StripProductSpec> StripMatcher::spec_of(const Side& part) const {
  if (!part.product || (prefers_bfloat16_ && part.product->as<op::MatMul>())) return std::nullopt;
  std::optional<StripProductSpec> spec = strip_product_of(*part.product);
  if (spec && part.slice) {
    spec->product.first_column = part.slice->as<op::View>()->starts.back();
    spec->columns = part.slice->output_info().shape.back();
  }
  return spec;
}

std::optional<StripFusion> StripMatcher::match_gate(const NodeView& node, size_t gate_input) const {
  const auto* op = node.as<op::Binary>();
  if (!op || op->kind != BinaryKind::multiply || !op->bounds.unbounded()) return std::nullopt;
  const NodeView* activation = producer(node.input(gate_input));
  if (!is_gating(activation)) return std::nullopt;

  const Side gate_side = side_of(activation->input(0));
  const Side value_side = side_of(node.input(1 - gate_input));
  const bool is_split = gate_side.slice || value_side.slice;
  if (is_split && gate_side.product != value_side.product) return std::nullopt;
  const std::optional<StripProductSpec> gate = spec_of(gate_side);
  std::optional<StripProductSpec> spec = spec_of(value_side);
  if (!gate || !spec || gate_side.product->input(0) != value_side.product->input(0) ||
      gate->columns != spec->columns || !read_input_alike(*gate, *spec) ||
      !gate->epilogue.bounds.unbounded() || !spec->epilogue.bounds.unbounded()) {
    return std::nullopt;
  }

  spec->gate = gate->product;
  spec->activation = activation->name();
  StripFusion fusion{{*gate_side.product, *activation, node},
                     {gate_side.product->input(0)},
                     node.output(),
                     std::move(spec)};
  if (is_split) {
    fusion.nodes.insert(fusion.nodes.begin() + 1, {*gate_side.slice, *value_side.slice});
  } else {
    fusion.nodes.insert(fusion.nodes.begin() + 1, *value_side.product);
  }
  take_normalization(fusion, is_split ? 1 : 2);
  return fusion;
}

std::optional<StripFusion> StripMatcher::match_product(const NodeView& node,
                                                       EpilogueMatcher& epilogues) const {
  const bool has_blocks = node.as<op::BlockMatMul>() != nullptr;
  if (!has_blocks && !(node.as<op::MatMul>() && node.input_info().type == DataType::float32 &&
                       has_narrow_source({node.input_info(1), node.input(1).lazy_constant()}))) {
    return std::nullopt;
  }
  std::optional<StripProductSpec> spec = spec_of({&node});
  if (!spec || spec->product.weights.storage == kernels::Storage::float32) return std::nullopt;

  FusedProduct fused = epilogues.match(node);
  spec->epilogue = std::move(fused.epilogue);
  StripFusion fusion{std::move(fused.nodes), {node.input(0)}, fused.output, std::move(spec)};
  if (fused.residual) fusion.inputs.push_back(*fused.residual);
  take_normalization(fusion, 1);
  return fusion;
}

void StripMatcher::take_normalization(StripFusion& fusion, int uses) const {
  const NodeView* node = producer(fusion.inputs[0], uses);
  const auto* op = node ? node->as<op::Normalize>() : nullptr;
  if (!op) return;
  const Shape& shape = node->input_info().shape;
  if (op->axes != Axes::only(shape.rank() - 1)) return;

  StripProductSpec::Normalization normalization{*op};
  for (size_t i = 1; i < node->input_count(); ++i) {
    const Shape& own = node->input_info(i).shape;
    const bool is_row = own.elements() == shape.back() && own.back() == shape.back();
    if (!node->input(i).is_constant() || !is_row) return;
    (i == 1 ? normalization.scale : normalization.bias) = node->input(i).lazy_constant();
  }
  fusion.product.value().normalization = std::move(normalization);
  fusion.nodes.insert(fusion.nodes.begin(), *node);
  fusion.inputs[0] = node->input(0);
}

std::optional<StripFusion> StripMatcher::match_tied_gather(const NodeView& node) const {
  if (!node.as<op::Cast>() || node.output_info().type != DataType::float32) return std::nullopt;
  const NodeView* gather = producer(node.input(0));
  const auto* op = gather ? gather->as<op::Gather>() : nullptr;
  if (!op || op->axis != 0 || !is_float(gather->input_info().type) ||
      size_of(gather->input_info().type) != 2 || gather->input_info().shape.rank() != 2 ||
      !gather->input(0).is_constant()) {
    return std::nullopt;
  }
  const StripSource table = StripSource::of_floats(gather->input(0), false);
  const auto shares_table = [key = table.key()](const StripFusion& fusion) {
    return fusion.product && fusion.product->product.weights.key() == key;
  };
  if (std::ranges::none_of(fusions_, shares_table)) return std::nullopt;
  return StripFusion{{*gather, node}, {gather->input(1)}, node.output(), std::nullopt, table};
}

}  // namespace ulna::cpu
