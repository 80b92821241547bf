#include "base/tensor_info.hpp"
#include "operators/operators.hpp"

namespace ulna::opencl {
namespace {

/// Adds copies of elements of one type from a step's inputs to its output.
class Mover {
 public:
  Mover(const NodeView& node, const Target& target)
      : node_(node), target_(target), strides_(dense_strides(node.output().info().shape)) {}

  void copy(size_t input, const Shape& shape, const Walk& from, int64_t to) {
    const Mapping mapping{.loops = loops_over(shape, {from, {strides_, to}}),
                          .output_type = element_of(node_.output().info().type)};
    recipe_.launches.push_back(
        {target_.kernel({"move"}),
         {shape.elements(), 1, 1},
         {target_.parameters(mapping), Argument::input(input), Argument::output()}});
  }

  /// Puts all of an input at `corner` of the output.
  void place(size_t input, const Shape& corner) {
    const Shape& shape = node_.input(input).info().shape;
    int64_t to = 0;
    for (int axis = 0; axis < shape.rank(); ++axis) to += corner[axis] * strides_[axis];
    copy(input, shape, {dense_strides(shape)}, to);
  }

  Recipe finish() && { return std::move(recipe_); }

 private:
  const NodeView& node_;
  const Target& target_;
  Shape strides_;
  Recipe recipe_{{.kernel = "move"}};
};

Walk walk_of_view(const NodeView& node) {
  const Shape strides = dense_strides(node.input(0).info().shape);
  const Shape axes = node.list("axes");
  const Shape starts = node.list("starts");
  const Shape& shape = node.output().info().shape;
  Walk walk{node.list("steps")};
  for (int axis = 0; axis < axes.rank(); ++axis) {
    const int64_t stride = strides[static_cast<int>(axes[axis])];
    walk.start += starts[axis] * stride;
    walk.strides[axis] = shape[axis] > 1 ? walk.strides[axis] * stride : 0;
  }
  return walk;
}

Gathering gathering_of(const NodeView& node) {
  const bool is_table = node.kind() == "lookup";
  const TensorInfo& data = node.input(is_table ? 1 : 0).info();
  const TensorInfo& indices = node.input(is_table ? 0 : 1).info();
  const int batch_axes = is_table ? 0 : to_int(node.integer("batch_axes"));
  const int axis = node.kind() == "gather" ? to_int(node.integer("axis")) : batch_axes;
  const int depth = node.kind() == "gather_slices" ? to_int(indices.shape.back()) : 1;
  const int64_t batches = data.shape.elements(0, batch_axes);
  Gathering gathering{.batches = to_int(batches),
                      .outer = to_int(data.shape.elements(batch_axes, axis)),
                      .count = to_int(indices.shape.elements() / batches / depth),
                      .inner = to_int(data.shape.elements(axis + depth, data.shape.rank())),
                      .depth = depth,
                      .index_type = element_of(indices.type),
                      .bias = is_table ? -static_cast<int>(lowest_value(indices.type)) : 0,
                      .type = element_of(data.type)};
  for (int i = 0; i < depth; ++i) gathering.extents[i] = to_int(data.shape[axis + i]);
  return gathering;
}

}  // namespace

void check_movement(const NodeView& node) {
  element_of(node.output().info().type);
  check_supported(size_of(node.input(0).info().type) == size_of(node.output().info().type),
                  "can't change the size of an element");
}

Recipe make_movement(const NodeView& node, const Target& target) {
  const Shape& shape = node.output().info().shape;
  Mover mover(node, target);
  if (node.kind() == "view") {
    mover.copy(0, shape, walk_of_view(node), 0);
  } else if (node.kind() == "reshape") {
    mover.copy(0, shape, {dense_strides(shape)}, 0);
  } else if (node.kind() == "pad") {
    mover.copy(1, shape, Walk::broadcast({}, shape), 0);
    mover.place(0, node.list("before"));
  } else {
    const int axis = to_int(node.integer("axis"));
    Shape corner = Shape::filled(shape.rank(), 0);
    for (size_t i = 0; i < node.input_count(); ++i) {
      mover.place(i, corner);
      corner[axis] += node.input(i).info().shape[axis];
    }
  }
  return std::move(mover).finish();
}

void check_gather(const NodeView& node) {
  gathering_of(node);
}

Recipe make_gather(const NodeView& node, const Target& target) {
  const bool is_table = node.kind() == "lookup";
  const Launch launch{target.kernel({"gather"}),
                      {node.output().info().shape.elements(), 1, 1},
                      {target.parameters(gathering_of(node)), Argument::input(is_table ? 1 : 0),
                       Argument::input(is_table ? 0 : 1), Argument::output(), Argument::fault()}};
  return {{.kernel = "gather"}, {launch}};
}

}  // namespace ulna::opencl
