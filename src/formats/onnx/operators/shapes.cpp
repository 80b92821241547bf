#include "ops/shapes.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "formats/common/indices.hpp"
#include "formats/onnx/rules.hpp"
#include "graph/axes.hpp"

// Operators that read shapes, change nothing but a shape, or make a tensor from one.

namespace ulna::onnx {
namespace {

Lower shape(NodeReader& reader) {
  const int64_t start = reader.integer("start", 0);
  const std::optional<int64_t> end = reader.optional_integer("end");
  return [=](const OnnxNode& node) {
    const Extents& extents = node.weights(0).shape();
    const lower::Stretch part = lower::python_slice(extents.rank(), start, end, 1);
    return node.term(node.builder().list(std::span(extents).subspan(part.start, part.count)));
  };
}

Term size(const OnnxNode& node) {
  return node.integer(node.weights(0).elements());
}

Term identity(const OnnxNode& node) {
  return node.weights(0);
}

Lower dropout(NodeReader& reader) {
  // Neither matters unless elements are dropped, which is refused.
  reader.ignore("seed");
  reader.ignore("ratio");
  const auto is_set = [&](int index) {
    const Value& value = reader.operand(index).constant;
    return value.constant &&
           std::ranges::any_of(value.tensor(Context()).to_floats(), std::identity());
  };
  check_supported(!is_set(2) || (reader.has_input(1) && !is_set(1)), "training_mode");
  const bool boolean_mask = reader.version() >= 10;
  return [boolean_mask](const OnnxNode& node) {
    const bool training = node.has_input(2) && node.known_integer(2) != 0;
    check_supported(!training || (node.has_input(1) && node.known(1).number() == 0),
                    "training_mode is not implemented, because its results are random");
    const Term x = node.stored(0);
    if (node.has_output(1)) {
      const DataType type = boolean_mask ? DataType::boolean : node.input(0).type();
      node.set_output(1, node.scalar(type, 1).broadcast(x.shape()));
    }
    return x;
  };
}

Lower reshape(NodeReader& reader) {
  return [zero_copies = !reader.flag("allowzero")](const OnnxNode& node) {
    const Term x = node.stored(0);
    Extents shape(node.known_extents(1));
    for (int axis = 0; zero_copies && axis < shape.rank(); ++axis) {
      if (shape[axis] == 0) shape[axis] = x.extent(axis);
    }
    return x.reshape(shape);
  };
}

Lower flatten(NodeReader& reader) {
  return [stated = reader.integer("axis", 1)](const OnnxNode& node) {
    const Term x = node.stored(0);
    const int axis = stated == x.rank() ? x.rank() : x.axis(stated);
    return x.reshape({x.shape().elements(0, axis), x.shape().elements(axis, x.rank())});
  };
}

Lower squeeze(NodeReader& reader) {
  return [argument = reader.list_argument("axes", 13, 1)](const OnnxNode& node) {
    const Term x = node.stored(0);
    return x.reshape(
        lower::squeezed(x.shape(), argument.read(node).value_or(std::vector<int64_t>())));
  };
}

Lower unsqueeze(NodeReader& reader) {
  const ListArgument argument = reader.list_argument("axes", 13, 1);
  check_model(argument.attribute || reader.has_input(1), "it has no axes");
  return [argument](const OnnxNode& node) {
    const Term x = node.stored(0);
    const std::vector<int64_t> listed = *argument.read(node);
    const int rank = x.rank() + Shape(listed).rank();
    const Axes axes = lower::checked_axes(listed, rank);
    Extents shape = x.shape();
    for (int axis = 0; axis < rank; ++axis) {
      if (axes.contains(axis) && axis <= shape.rank()) shape.insert(axis, 1);
    }
    check_model(shape.rank() == rank, "it lists an axis twice");
    return x.reshape(shape);
  };
}

Term expand(const OnnxNode& node) {
  const Term x = node.stored(0);
  return x.broadcast(broadcast_shapes(x.shape(), node.known_shape(1)));
}

Lower constant_of_shape(NodeReader& reader) {
  const Elements stated = reader.has("value") ? reader.elements("value") : Elements();
  reader.gives(0, stated.carried);
  return [fill = stated.stored](const OnnxNode& node) {
    const Term value = fill.constant ? node.term(node.builder().constant(fill.info, fill.constant))
                                     : node.scalar(DataType::float32, 0);
    return value.reshape({}).broadcast(node.known_shape(0));
  };
}

Lower range(NodeReader& reader) {
  const DataType stash = reader.type("stash_type").value_or(DataType::float32);
  const auto operand = [stash](Term x) {
    return (is_float(x.type()) && size_of(x.type()) == 2 ? x.cast(stash) : x).reshape({});
  };
  // A range of floats depends on its ends only for its length, which may then move.
  const int length = reader.prepare(3, [=](const OnnxNode& node) {
    if (!is_float(node.input(0).type())) return node.integer(0);
    return lower::range_length(operand(node.input(0)), operand(node.input(1)),
                               operand(node.known(2)));
  });
  return [=](const OnnxNode& node) {
    const DataType type = node.input(0).type();
    const Term delta = operand(node.known(2));
    if (!is_float(type)) return lower::range(node.extents(0), node.extents(1), delta);
    return lower::real_range(operand(node.input(0)), node.known_extent(length), delta).cast(type);
  };
}

/// How far each element of a matrix lies to the right of the main diagonal.
Term diagonals(const OnnxNode& node, Term matrix) {
  return node.iota(matrix.extent(-1)) - node.iota(matrix.extent(-2)).unsqueeze(1);
}

Lower eye_like(NodeReader& reader) {
  return [type = reader.type("dtype"), diagonal = reader.integer("k", 0)](const OnnxNode& node) {
    const Term x = node.input(0);
    lower::require_rank(x.shape(), 2, "the input");
    const Term ones = diagonals(node, x).equals(node.integer(diagonal));
    return ones.cast(type.value_or(x.type()));
  };
}

Lower trilu(NodeReader& reader) {
  return [upper = reader.flag("upper", true)](const OnnxNode& node) {
    const Term x = node.input(0);
    const Term edge = node.has_input(1) ? node.input(1).reshape({}) : node.integer(0);
    const Term kept = upper ? edge <= diagonals(node, x) : diagonals(node, x) <= edge;
    return kept.select(x, x.scalar(0));
  };
}

using enum Quantized;

}  // namespace

std::vector<Rule> shape_rules() {
  return {
      {"ConstantOfShape", 9, takes(1), constant_of_shape},
      Rule{"Dropout", 7, takes(1, 3).gives(2), dropout}.except(
          "No training_mode, unless the ratio is 0"),
      {"Expand", 8, takes(2), plain<expand>, commutes},
      {"EyeLike", 9, takes(1), eye_like},
      {"Flatten", 1, takes(1), flatten, commutes},
      {"Identity", 1, takes(1), plain<identity>, commutes},
      {"Range", 11, takes(3), range},
      {"Reshape", 5, takes(2), reshape, commutes},
      {"Shape", 1, takes(1), shape, indifferent},
      {"Size", 1, takes(1), plain<size>, indifferent},
      {"Squeeze", 1, takes(1, 2), squeeze, commutes},
      {"Trilu", 14, takes(1, 2), trilu},
      {"Unsqueeze", 1, takes(1, 2), unsqueeze, commutes},
  };
}

}  // namespace ulna::onnx
