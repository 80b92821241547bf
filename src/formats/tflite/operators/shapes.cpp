#include "ops/shapes.hpp"

#include "formats/common/indices.hpp"
#include "formats/common/movement.hpp"
#include "formats/tflite/call.hpp"

namespace ulna::tflite {
namespace {

bool is_complex(const Call& call) {
  return call.declared_input(0).kind == Declaration::Kind::complex;
}

/// The shape of input 0 as the model sees it, without the axis of a complex number's parts.
Shape outer_shape(Call& call) {
  Shape shape = call.b.shape(call.input(0));
  if (is_complex(call)) shape.erase(lower::checked_axis(-1, shape.rank()));
  return shape;
}

void reshape_to(Call& call, Shape shape) {
  if (is_complex(call)) shape.push_back(2);
  const ValueId x = call.input(0);
  const Encoding result{call.b.type(x), call.encoding().quantization};
  call.set_output(result == call.b.encoding(x) ? call.b.reshape(x, shape)
                                               : call.b.add(op::Reshape{shape}, {x}, result));
}

void reshape(Call& call) {
  const Declaration* stated = call.node.input(1);
  Shape shape;
  if (stated != nullptr && call.b.rank(call.input(1)) == 1) {
    shape = call.shape(1);
  } else {
    shape = Shape(call.settings.integers("shape"));
    // Old converters wrote a scalar's shape so.
    if (shape == Shape{0}) shape = {};
  }
  reshape_to(call, lower::complete_shape(shape, outer_shape(call).elements()));
}

void squeeze(Call& call) {
  const Shape shape = outer_shape(call);
  const std::vector<int64_t> listed = call.settings.integers("axes");
  Axes axes = lower::checked_axes(listed, shape.rank());
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (listed.empty() && shape[axis] == 1) axes.insert(axis);
    check_model(!axes.contains(axis) || shape[axis] == 1,
                "axis {} of {} can't be removed: its extent isn't 1", axis, shape);
  }
  reshape_to(call, lower::without_axes(shape, axes));
}

void expand_dims(Call& call) {
  Shape shape = outer_shape(call);
  shape.insert(lower::checked_axis(call.integer(1), shape.rank() + 1), 1);
  reshape_to(call, shape);
}

void output_list(Call& call, const Shape& list) {
  const TensorInfo info{call.encoding().type, {list.rank()}};
  call.set_output(call.b.integers(info, std::span(list.begin(), list.end())));
}

void shape(Call& call) {
  output_list(call, outer_shape(call));
}

void rank(Call& call) {
  call.set_output(call.b.scalar(call.encoding(), outer_shape(call).rank()));
}

void broadcast_args(Call& call) {
  const Shape first = call.shape(0);
  output_list(call, broadcast_shapes(first, call.shape(1)));
}

void broadcast_to(Call& call) {
  const Shape target = call.shape(1);
  call.set_output(call.b.broadcast(call.input(0), target));
}

void fill(Call& call) {
  const Shape target = call.shape(0);
  call.set_output(call.b.broadcast(call.b.reshape(call.input(1), {}), target));
}

void zeros_like(Call& call) {
  Builder& b = call.b;
  call.set_output(b.broadcast(b.scalar(call.encoding(), 0), b.shape(call.input(0))));
}

void range(Call& call) {
  const ValueId start = call.operands.known_input(0);
  const ValueId limit = call.operands.known_input(1);
  call.set_output(lower::range(call.b, start, limit, call.operands.known_input(2)));
}

}  // namespace

std::span<const Rule> shape_rules() {
  using namespace types;
  static constexpr Rule rules[] = {
      {"BROADCAST_ARGS", 1, indices, broadcast_args},
      {"BROADCAST_TO", 5, any, broadcast_to},
      {"EXPAND_DIMS", 1, any | complex, expand_dims},
      {"FILL", 5, any, fill, 1},
      {"RANGE", 2, f32 | indices, range},
      {"RANK", 1, any | complex, rank},
      {"RESHAPE", 1, any | complex, reshape},
      {"SHAPE", 1, any | complex, shape},
      {"SQUEEZE", 2, any | complex, squeeze},
      {"ZEROS_LIKE", 1, f32 | indices, zeros_like},
  };
  return rules;
}

}  // namespace ulna::tflite
