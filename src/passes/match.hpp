#pragma once

#include <optional>
#include <utility>

#include "ops/shapes.hpp"
#include "passes/editor.hpp"

// What rewrites use to recognise the nodes behind a value.

namespace ulna::passes {

/// A node of a known kind, or nothing. `->` reaches the operator, and `[]` the inputs.
template <class Kind>
class Match {
 public:
  Match() = default;
  explicit Match(const Node* node) : node_(node && node->is<Kind>() ? node : nullptr) {}

  explicit operator bool() const { return node_ != nullptr; }
  const Kind& operator*() const { return *node_->as<Kind>(); }
  const Kind* operator->() const { return node_->as<Kind>(); }
  ValueId operator[](size_t index) const { return node_->inputs[index]; }
  const Node& node() const { return *node_; }

 private:
  const Node* node_ = nullptr;
};

/// The same for a view, whose attributes may move.
template <>
class Match<op::View> {
 public:
  Match() = default;
  explicit Match(const Node* node) : node_(node) {
    if (node && node->is<op::View>()) view_ = MovingView::of(node->op);
  }

  explicit operator bool() const { return view_.has_value(); }
  const MovingView& operator*() const { return view_.value(); }
  const MovingView* operator->() const { return &view_.value(); }
  ValueId operator[](size_t index) const { return node_->inputs[index]; }
  const Node& node() const { return *node_; }

 private:
  const Node* node_ = nullptr;
  std::optional<MovingView> view_;
};

/// The node that computes `id`, if it is of this kind.
template <class Kind>
Match<Kind> match(const Editor& editor, ValueId id) {
  return Match<Kind>(editor.producer(id));
}

/// The node that computes `id`, if only one operand reads it, so that fusing it would remove it.
inline const Node* sole_producer(const Editor& editor, ValueId id) {
  return editor.uses(id) == 1 ? editor.producer(id) : nullptr;
}

template <class Kind>
Match<Kind> match_sole(const Editor& editor, ValueId id) {
  return Match<Kind>(sole_producer(editor, id));
}

/// The operand of the `Unary` of this kind that computes `id`.
std::optional<ValueId> match_unary(const Editor& editor, ValueId id, UnaryKind kind);

/// The `Binary` of this kind that computes `id`, if it has just these bounds and isn't quantised.
Match<op::Binary> match_binary(const Editor& editor, ValueId id, BinaryKind kind,
                               const Bounds& bounds = {});

/// The two operands of a node, with any constant second.
inline std::pair<ValueId, ValueId> constant_last(const Editor& editor, const Node& node) {
  const size_t place = editor.is_constant(node.inputs[0]) ? 1 : 0;
  return {node.inputs[place], node.inputs[1 - place]};
}

/// A value that meets a one-element constant, which doesn't change its shape.
struct WithScalar {
  ValueId value;
  double scalar;
};

/// As `match_binary`, where the second operand is such a constant, or either if they commute.
std::optional<WithScalar> match_with_scalar(Editor& editor, ValueId id, BinaryKind kind,
                                            const Bounds& bounds = {});

/// A float multiplied or divided by such a constant, with the factor that this amounts to.
std::optional<WithScalar> match_scaling(Editor& editor, ValueId id);

/// The `View` that computes `id`, if it only reorders axes.
Match<op::View> match_transposition(const Editor& editor, ValueId id);

/// The order of axes that undoes `order`.
Shape inverse_of(const Shape& order);

/// Whether a constant is `expected`, as nearly as exporters write it in float32.
bool is_close(double value, double expected);

/// Whether this is a convolution, transposed or not, or a matrix product.
bool is_product(const Node& node);

}  // namespace ulna::passes
