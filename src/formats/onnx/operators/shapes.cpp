#include "ops/shapes.hpp"

#include <algorithm>
#include <array>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "formats/common/axes.hpp"
#include "formats/common/indices.hpp"
#include "formats/onnx/operators.hpp"

// Operators that read shapes, change nothing but a shape, or make a tensor from one.

namespace ulna::onnx {
namespace {

Lower shape(NodeReader& node) {
  const int64_t start = node.integer("start", 0);
  const std::optional<int64_t> end = node.optional_integer("end");
  return [=](const OnnxNode& c) {
    const Shape& extents = c.weights(0).shape();
    const lower::Stretch part = lower::python_slice(extents.rank(), start, end, 1);
    return c.integers(std::span(extents.begin() + part.start, part.count));
  };
}

Term size(const OnnxNode& c) {
  return c.integer(c.weights(0).elements());
}

Term identity(const OnnxNode& c) {
  return c.weights(0);
}

/// Optional types are refused, so the operand is a tensor or is omitted.
Term optional_has_element(const OnnxNode& c) {
  return c.scalar(DataType::boolean, c.has_input(0) ? 1 : 0);
}

Lower dropout(NodeReader& node) {
  // Neither matters unless elements are dropped, which is refused.
  node.ignore("seed");
  node.ignore("ratio");
  const auto is_set = [&](int index) {
    const Value& value = node.operand(index).constant;
    return value.constant &&
           std::ranges::any_of(value.tensor(Context()).to_floats(), std::identity());
  };
  check_supported(!is_set(2) || (node.has_input(1) && !is_set(1)), "training_mode");
  const bool boolean_mask = node.version() >= 10;
  return [boolean_mask](const OnnxNode& c) {
    const bool training = c.has_input(2) && c.known_integer(2) != 0;
    check_supported(!training || (c.has_input(1) && c.known(1).number() == 0),
                    "training_mode is not implemented, because its results are random");
    const Term x = c.stored(0);
    if (c.has_output(1)) {
      const DataType type = boolean_mask ? DataType::boolean : c.input(0).type();
      c.set_output(1, c.scalar(type, 1).broadcast(x.shape()));
    }
    return x;
  };
}

Lower reshape(NodeReader& node) {
  return [zero_copies = !node.flag("allowzero")](const OnnxNode& c) {
    const Term x = c.stored(0);
    Shape shape(c.known_integers(1));
    for (int axis = 0; zero_copies && axis < shape.rank(); ++axis) {
      if (shape[axis] == 0) shape[axis] = x.extent(axis);
    }
    return x.reshape(shape);
  };
}

Lower flatten(NodeReader& node) {
  return [stated = node.integer("axis", 1)](const OnnxNode& c) {
    const Term x = c.stored(0);
    const int axis = stated == x.rank() ? x.rank() : x.axis(stated);
    return x.reshape({x.shape().elements(0, axis), x.shape().elements(axis, x.rank())});
  };
}

Lower squeeze(NodeReader& node) {
  return [argument = node.list_argument("axes", 13, 1)](const OnnxNode& c) {
    const Term x = c.stored(0);
    const std::vector<int64_t> listed = argument.read(c).value_or(std::vector<int64_t>());
    Axes axes = lower::checked_axes(listed, x.rank());
    for (int axis = 0; axis < x.rank(); ++axis) {
      const bool single = x.shape()[axis] == 1;
      check_model(single || !axes.contains(axis), "axis {} of {} can't be removed", axis,
                  x.shape());
      if (single && listed.empty()) axes.insert(axis);
    }
    return x.reshape(lower::without_axes(x.shape(), axes));
  };
}

Lower unsqueeze(NodeReader& node) {
  const ListArgument argument = node.list_argument("axes", 13, 1);
  check_model(argument.attribute || node.has_input(1), "it has no axes");
  return [argument](const OnnxNode& c) {
    const Term x = c.stored(0);
    const std::vector<int64_t> listed = *argument.read(c);
    const int rank = x.rank() + Shape(listed).rank();
    const Axes axes = lower::checked_axes(listed, rank);
    Shape shape = x.shape();
    for (int axis = 0; axis < rank; ++axis) {
      if (axes.contains(axis) && axis <= shape.rank()) shape.insert(axis, 1);
    }
    check_model(shape.rank() == rank, "it lists an axis twice");
    return x.reshape(shape);
  };
}

Term expand(const OnnxNode& c) {
  const Term x = c.stored(0);
  return x.broadcast(broadcast_shapes(x.shape(), c.known_shape(1)));
}

Lower constant_of_shape(NodeReader& node) {
  const Value fill = node.has("value") ? node.tensor("value") : Value();
  return [fill](const OnnxNode& c) {
    const Term value = fill.constant ? c.term(c.builder().constant(fill.info, fill.constant))
                                     : c.scalar(DataType::float32, 0);
    return value.reshape({}).broadcast(c.known_shape(0));
  };
}

Lower range(NodeReader& node) {
  const DataType stash = node.type("stash_type").value_or(DataType::float32);
  return [stash](const OnnxNode& c) {
    const DataType type = c.input(0).type();
    const DataType working = is_float(type) && size_of(type) == 2 ? stash : type;
    const auto operand = [&](int index) { return c.known(index).cast(working); };
    return c.term(lower::range(c.builder(), operand(0), operand(1), operand(2))).cast(type);
  };
}

/// How far each element of a matrix lies to the right of the main diagonal.
Term diagonals(const OnnxNode& c, Term matrix) {
  return c.iota(matrix.extent(-1)) - c.iota(matrix.extent(-2)).unsqueeze(1);
}

Lower eye_like(NodeReader& node) {
  return [type = node.type("dtype"), diagonal = node.integer("k", 0)](const OnnxNode& c) {
    const Term x = c.input(0);
    lower::require_rank(x.shape(), 2, "the input");
    const Term ones = diagonals(c, x).apply(BinaryKind::equal, c.integer(diagonal));
    return ones.cast(type.value_or(x.type()));
  };
}

Lower trilu(NodeReader& node) {
  return [upper = node.flag("upper", true)](const OnnxNode& c) {
    const Term x = c.input(0);
    const Term edge = c.has_input(1) ? c.input(1).reshape({}) : c.integer(0);
    const Term kept = upper ? edge <= diagonals(c, x) : diagonals(c, x) <= edge;
    return kept.select(x, x.scalar(0));
  };
}

using enum Quantized;

}  // namespace

std::span<const Operator> shape_operators() {
  static constexpr auto operators = std::to_array<Operator>({
      {"ConstantOfShape", 9, takes(1), constant_of_shape},
      Operator{"Dropout", 7, takes(1, 3).gives(2), dropout}.except(
          "No training_mode, unless the ratio is 0"),
      {"Expand", 8, takes(2), plain<expand>, commutes},
      {"EyeLike", 9, takes(1), eye_like},
      {"Flatten", 1, takes(1), flatten, commutes},
      {"Identity", 1, takes(1), plain<identity>, commutes},
      Operator{"OptionalGetElement", 18, takes(1), plain<identity>, commutes}.except(
          "Tensors only"),
      Operator{"OptionalHasElement", 18, takes(0, 1), plain<optional_has_element>, indifferent}
          .except("Tensors only"),
      {"Range", 11, takes(3), range},
      {"Reshape", 5, takes(2), reshape, commutes},
      {"Shape", 1, takes(1), shape, indifferent},
      {"Size", 1, takes(1), plain<size>, indifferent},
      {"Squeeze", 1, takes(1, 2), squeeze, commutes},
      {"Trilu", 14, takes(1, 2), trilu},
      {"Unsqueeze", 1, takes(1, 2), unsqueeze, commutes},
  });
  return operators;
}

}  // namespace ulna::onnx
