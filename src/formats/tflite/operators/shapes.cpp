#include "ops/shapes.hpp"

#include "formats/common/indices.hpp"
#include "formats/tflite/node.hpp"

namespace ulna::tflite {
namespace {

Term reshaped(const TfliteNode& node, const Extents& shape) {
  const Term x = node.input(0);
  const Encoding result{x.type(), node.encoding().quantization};
  return result == x.encoding() ? x.reshape(shape) : x.apply(reshape_to(shape), {}, result);
}

Term reshape(const TfliteNode& node) {
  const Declaration* stated = node.source.input(1);
  Extents shape;
  if (stated != nullptr && node.input(1).rank() == 1) {
    shape = node.known_shape(1);
  } else {
    shape = Shape(node.settings.integers("shape"));
    // Old converters wrote a scalar's shape so.
    if (shape == Shape{0}) shape = {};
  }
  return reshaped(node, lower::complete_shape(shape, node.input(0).shape().elements()));
}

Term squeeze(const TfliteNode& node) {
  return reshaped(node, lower::squeezed(node.input(0).shape(), node.settings.integers("axes")));
}

Term expand_dims(const TfliteNode& node) {
  Extents shape = node.input(0).shape();
  shape.insert(lower::checked_axis(node.known_integer(1), shape.rank() + 1), 1);
  return reshaped(node, shape);
}

Term output_list(const TfliteNode& node, const Extents& list) {
  return node.term(node.builder().list(list)).cast(node.encoding().type);
}

Term shape(const TfliteNode& node) {
  return output_list(node, node.input(0).shape());
}

Term rank(const TfliteNode& node) {
  return node.scalar(node.encoding().type, node.input(0).shape().rank());
}

Term broadcast_args(const TfliteNode& node) {
  const Extents first = node.known_shape(0);
  return output_list(node, broadcast_shapes(first, node.known_shape(1)));
}

Term broadcast_to(const TfliteNode& node) {
  return node.input(0).broadcast(node.known_shape(1));
}

Term fill(const TfliteNode& node) {
  return node.input(1).reshape({}).broadcast(node.known_shape(0));
}

Term zeros_like(const TfliteNode& node) {
  return node.scalar(node.encoding().type, 0).broadcast(node.input(0).shape());
}

Term range(const TfliteNode& node) {
  const Term start = node.extents(0);
  const Term limit = node.extents(1);
  return lower::range(start, limit, node.known(2));
}

}  // namespace

std::vector<Rule> shape_rules() {
  using namespace types;
  return {
      {"BROADCAST_ARGS", 1, indices, broadcast_args},
      {"BROADCAST_TO", 5, all, broadcast_to},
      {"EXPAND_DIMS", 1, all, expand_dims},
      {"FILL", 5, all, fill, 1},
      {"RANGE", 2, f32 | indices, range},
      {"RANK", 1, all, rank},
      {"RESHAPE", 1, all, reshape},
      {"SHAPE", 1, all, shape},
      {"SQUEEZE", 2, all, squeeze},
      {"ZEROS_LIKE", 1, f32 | indices, zeros_like},
  };
}

}  // namespace ulna::tflite
