#include "passes/match.hpp"

#include <cmath>

#include "base/data_type.hpp"
#include "ops/shapes.hpp"

namespace ulna::passes {
namespace {

bool commutes(BinaryKind kind) {
  return kind == BinaryKind::add || kind == BinaryKind::multiply || kind == BinaryKind::minimum ||
         kind == BinaryKind::maximum;
}

}  // namespace

std::optional<ValueId> match_unary(const Editor& editor, ValueId id, UnaryKind kind) {
  const auto unary = match<op::Unary>(editor, id);
  if (!unary || unary->kind != kind) return {};
  return unary[0];
}

Match<op::Binary> match_binary(const Editor& editor, ValueId id, BinaryKind kind,
                               const Bounds& bounds) {
  const auto binary = match<op::Binary>(editor, id);
  if (!binary || binary->kind != kind || binary->bounds != bounds) return {};
  return editor.info(id).quantization ? Match<op::Binary>() : binary;
}

std::optional<WithScalar> match_with_scalar(Editor& editor, ValueId id, BinaryKind kind,
                                            const Bounds& bounds) {
  const auto binary = match_binary(editor, id, kind, bounds);
  if (!binary) return {};
  const size_t place = commutes(kind) && editor.is_constant(binary[0]) ? 1 : 0;
  const std::optional<double> scalar = editor.scalar_of(binary[1 - place]);
  if (!scalar || editor.shape(binary[place]) != editor.shape(id)) return {};
  return WithScalar{binary[place], *scalar};
}

std::optional<WithScalar> match_scaling(Editor& editor, ValueId id) {
  if (!is_float(editor.type(id))) return {};
  if (const auto quotient = match_with_scalar(editor, id, BinaryKind::divide)) {
    return WithScalar{quotient->value, 1 / quotient->scalar};
  }
  return match_with_scalar(editor, id, BinaryKind::multiply);
}

Match<op::View> match_transposition(const Editor& editor, ValueId id) {
  const auto view = match<op::View>(editor, id);
  return view && is_transposition(*view, editor.shape(view[0])) ? view : Match<op::View>();
}

Shape inverse_of(const Shape& order) {
  Shape axes = order;
  for (int axis = 0; axis < order.rank(); ++axis) axes[static_cast<int>(order[axis])] = axis;
  return axes;
}

bool is_close(double value, double expected) {
  return std::fabs(value - expected) <= 1e-6 * std::fabs(expected);
}

bool is_product(const Node& node) {
  return node.is<op::Conv>() || node.is<op::TransposedConv>() || node.is<op::MatMul>() ||
         node.is<op::BlockMatMul>();
}

}  // namespace ulna::passes
