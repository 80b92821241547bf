#include "formats/common/movement.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "formats/common/indices.hpp"
#include "formats/tosa/operators/ranges.hpp"
#include "formats/tosa/rules.hpp"

namespace ulna::tosa {
namespace {

/// The first input, for an operator that takes no scalars.
Term array_input(const TosaNode& node) {
  check_model(node.operand(0).shape.rank() > 0, "its input should have at least one axis");
  return node.stored(0, node.type());
}

/// Indices [N, W] into `values` [N, K, C].
Term indices_into(Term values, Term indices) {
  check_model(indices.extent(0) == values.extent(0),
              "indices {} and values {} should have the same batch", indices.shape(),
              values.shape());
  return lower::forbid_negative(indices);
}

Term lower_concat(const TosaNode& node) {
  std::vector<Term> parts(node.values.size());
  for (int i = 0; i < std::ssize(parts); ++i) parts[i] = node.input(i);
  return concat(parts, node.axis());
}

Term lower_pad(const TosaNode& node) {
  const Term x = array_input(node);
  const std::vector<int64_t> amounts = node.integers(1, 2 * x.rank());
  op::Pad pad;
  for (size_t i = 0; i < amounts.size(); i += 2) {
    pad.before.push_back(amounts[i]);
    pad.after.push_back(amounts[i + 1]);
  }
  return x.apply(pad, {node.input(2, 1).reinterpret(x.encoding())});
}

Term lower_reshape(const TosaNode& node) {
  const Shape shape = node.list(1, node.result().shape.rank());
  // Unlike a term, TOSA takes no extent of -1.
  check_model(std::ranges::count(shape, -1) == 0, "shape {} has a negative extent", shape);
  return node.stored(0, node.type()).reshape(shape);
}

Term lower_reverse(const TosaNode& node) {
  return array_input(node).reverse(node.axis());
}

Term lower_slice(const TosaNode& node) {
  const Term x = array_input(node);
  const Shape& shape = x.shape();
  const Shape starts = node.list(1, shape.rank());
  const Shape sizes = node.list(2, shape.rank());
  std::vector<lower::Stretch> stretches;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    check_model(starts[axis] >= 0 && sizes[axis] > 0 && sizes[axis] <= shape[axis] - starts[axis],
                "{} has no slice of size {} at {}", shape, sizes, starts);
    stretches.push_back({starts[axis], sizes[axis]});
  }
  return x.slice(stretches);
}

Term lower_tile(const TosaNode& node) {
  const Term x = array_input(node);
  return lower::tile(x, node.list(1, x.rank()));
}

Term lower_transpose(const TosaNode& node) {
  return array_input(node).transpose(node.attributes().order);
}

Term lower_gather(const TosaNode& node) {
  const Term values = node.input(0, 3);
  const Term indices = indices_into(values, node.input(1, 2));
  return values.apply(op::Gather{.axis = 1, .batch_axes = 1}, {indices});
}

Term lower_scatter(const TosaNode& node) {
  const Term values = node.input(0, 3);
  Term rows = node.input(1, 2);
  if (rows.extent(1) > 1) rows = checked_early(rows.apply(op::CheckDistinct{}));
  const Term indices = indices_into(values, rows).unsqueeze(2);
  const Term updates = node.input(2, 3);
  const Shape wanted{indices.extent(0), indices.extent(1), values.extent(2)};
  check_model(updates.shape() == wanted, "updates {} should have shape {}", updates.shape(),
              wanted);
  return values.apply(op::ScatterElements{.axis = 1}, {indices.broadcast(wanted), updates});
}

Term identity(const TosaNode& node) {
  return node.input(0);
}

}  // namespace

std::vector<Rule> movement_rules() {
  using namespace types;
  return {
      {Code::concat, "+", movable, lower_concat},
      {Code::pad, "Msm", movable, lower_pad},
      {Code::reshape, "Ms", movable, lower_reshape},
      {Code::reverse, "M", movable, lower_reverse},
      {Code::slice, "Mss", movable, lower_slice},
      {Code::tile, "Ms", movable, lower_tile},
      {Code::transpose, "M", movable, lower_transpose},
      {Code::gather, "MI", numbers, lower_gather},
      {Code::scatter, "MIM", numbers, lower_scatter},
      {Code::identity, "M", storable, identity},
  };
}

}  // namespace ulna::tosa
