#include <algorithm>

#include <ulna/backend/epilogue.hpp>

#include "base/data_type.hpp"
#include "runtime/view_access.hpp"

namespace ulna {
namespace {

/// Whether `node` is `kind`, with no clamp of its own.
bool is_bare(const NodeView& node, BinaryKind kind) {
  const auto* op = node.as<op::Binary>();
  return op != nullptr && op->kind == kind && op->bounds.unbounded();
}

TensorView other_operand(const FusedProduct& fused, const NodeView& node) {
  return node.input(node.input(0) == fused.output ? 1 : 0);
}

bool varies_only_by_channel(const TensorView& tensor) {
  return tensor.info().shape.elements() == tensor.info().shape.back();
}

bool appends_zero_channels(const NodeView& pad) {
  const Shape& from = pad.input_info().shape;
  return from.back() > 0 &&
         std::equal(from.begin(), from.end() - 1, pad.output_info().shape.begin()) &&
         pad.as<op::Pad>()->before.back() == 0 && pad.input(1).is_constant() &&
         pad.input(1).constant().values<float>()[0] == 0;
}

}  // namespace

EpilogueMatcher::EpilogueMatcher(const SubgraphView& subgraph, EpilogueAbilities abilities)
    : abilities_(abilities) {
  for (const NodeView& node : subgraph.nodes()) {
    if (node.as<op::Pad>() && subgraph.use_count(node.output()) == 1)
      pads_[node.output().id()] = &node;
    if (!node.as<op::Binary>() && !node.as<op::Unary>() && !node.as<op::Clamp>() &&
        !node.as<op::Cast>() && !node.as<op::Lookup>() && !node.as<op::Rescale>())
      continue;
    for (size_t i = 0; i < node.input_count(); ++i) {
      if (subgraph.use_count(node.input(i)) == 1) readers_[node.input(i).id()] = &node;
    }
  }
}

FusedProduct EpilogueMatcher::match(const NodeView& product) {
  const Bounds* bounds = node_of(product).op.bounds();
  FusedProduct fused{
      {product}, product.output(), {.bounds = bounds != nullptr ? *bounds : Bounds{}}};
  const TensorInfo& result = product.output_info();
  if (result.type == DataType::float32) {
    if (abilities_.residual) absorb(fused, &EpilogueMatcher::take_residual);
    absorb(fused, &EpilogueMatcher::take_clamp);
    absorb(fused, &EpilogueMatcher::take_activation);
  } else if (abilities_.scaled_sums && is_8_bit(product.input_info().type) &&
             !result.quantization && fused.epilogue.bounds.unbounded()) {
    absorb_scaling(fused);
  }
  return fused;
}

bool EpilogueMatcher::absorb_if(FusedProduct& fused,
                                const std::function<bool(const NodeView&)>& accepts) {
  const auto found = readers_.find(fused.output.id());
  if (found == readers_.end()) return false;
  const NodeView& reader = *found->second;
  if (reader.output_info().shape != fused.output.info().shape || !accepts(reader)) return false;
  // Another product may feed the same addition.
  for (size_t i = 0; i < reader.input_count(); ++i) readers_.erase(reader.input(i).id());
  fused.nodes.push_back(reader);
  fused.output = reader.output();
  return true;
}

void EpilogueMatcher::absorb(FusedProduct& fused, Take take) {
  absorb_if(fused, [&](const NodeView& reader) { return (this->*take)(fused, reader); });
}

void EpilogueMatcher::absorb_scaling(FusedProduct& fused) {
  const auto found = readers_.find(fused.output.id());
  if (found == readers_.end()) return;
  const NodeView& cast = *found->second;
  if (!cast.as<op::Cast>() || cast.output_info().type != DataType::float32) return;

  FusedProduct scaled{{fused.nodes[0], cast}, cast.output()};
  absorb(scaled, &EpilogueMatcher::take_scales);
  if (!scaled.scales) return;
  absorb(scaled, &EpilogueMatcher::take_addends);
  fused = std::move(scaled);
}

bool EpilogueMatcher::take_scales(FusedProduct& fused, const NodeView& node) const {
  if (!is_bare(node, BinaryKind::multiply) || !varies_only_by_channel(other_operand(fused, node)))
    return false;
  fused.scales = other_operand(fused, node);
  return true;
}

bool EpilogueMatcher::take_addends(FusedProduct& fused, const NodeView& node) const {
  if (!is_bare(node, BinaryKind::add)) return false;
  const TensorView addends = other_operand(fused, node);
  if (!varies_only_by_channel(addends) ||
      addends.info().shape.back() != fused.output.info().shape.back())
    return false;
  fused.addends = addends;
  return true;
}

bool EpilogueMatcher::take_residual(FusedProduct& fused, const NodeView& node) const {
  const auto* op = node.as<op::Binary>();
  if (!op || op->kind != BinaryKind::add || !fused.epilogue.bounds.unbounded()) return false;
  TensorView residual = other_operand(fused, node);
  if (residual.info().shape != fused.output.info().shape) return false;

  const auto pad = pads_.find(residual.id());
  if (abilities_.narrow_residual && pad != pads_.end() && appends_zero_channels(*pad->second)) {
    fused.nodes.push_back(*pad->second);
    residual = pad->second->input(0);
  }
  fused.residual = residual;
  fused.epilogue.residual_channels = residual.info().shape.back();
  fused.epilogue.bounds = op->bounds;
  return true;
}

bool EpilogueMatcher::take_clamp(FusedProduct& fused, const NodeView& node) const {
  const auto* op = node.as<op::Clamp>();
  if (!op || !fused.epilogue.bounds.unbounded()) return false;
  fused.epilogue.bounds = op->bounds;
  return true;
}

bool EpilogueMatcher::take_activation(FusedProduct& fused, const NodeView& node) const {
  using enum Epilogue::Activation;
  Epilogue& epilogue = fused.epilogue;
  const auto* unary = node.as<op::Unary>();
  if (unary && unary->kind == UnaryKind::hard_swish) {
    epilogue.activation = hard_swish;
  } else if (unary && unary->kind == UnaryKind::leaky_relu) {
    epilogue.slopes = Constant::copy_of(std::as_bytes(std::span(&unary->alpha, 1)));
  } else if (is_bare(node, BinaryKind::prelu) && varies_only_by_channel(node.input(1))) {
    epilogue.slopes = node.input(1).lazy_constant();
  }
  if (epilogue.slopes) epilogue.activation = prelu;
  return epilogue.activation != none;
}

}  // namespace ulna
