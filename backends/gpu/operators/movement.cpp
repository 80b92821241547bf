#include "gpu/operators/operators.hpp"

namespace ulna::gpu {
namespace {

/// Copies a block of `shape` from an input to `corner` of the output.
Launch copy_launch(const NodeView& node, size_t input, const Shape& shape,
                   const ViewAddressing& from, const Shape& corner, const Target& target) {
  ViewAddressing to{0, dense_strides(node.output_info().shape)};
  for (int axis = 0; axis < corner.rank(); ++axis) to.offset += corner[axis] * to.strides[axis];
  const Mapping mapping{.loops = loops_over(shape, {from, to}),
                        .output_type = element_of(node.output_info().type)};
  return target.launch({"move"}, {shape.elements(), 1, 1}, mapping,
                       {Argument::input(input), Argument::output()});
}

Gathering gathering_of(const NodeView& node) {
  const bool is_table = node.as<op::Lookup>() != nullptr;
  const TensorInfo& data = node.input_info(is_table ? 1 : 0);
  const TensorInfo& indices = node.input_info(is_table ? 0 : 1);
  const auto* gather = node.as<op::Gather>();
  const auto* slices = node.as<op::GatherSlices>();
  const int batch_axes = gather ? gather->batch_axes : slices ? slices->batch_axes : 0;
  const int axis = gather ? gather->axis : batch_axes;
  const int depth = slices ? to_int(indices.shape.back()) : 1;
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
  element_of(node.output_info().type);
  check_supported(size_of(node.input_info().type) == size_of(node.output_info().type),
                  "can't change the size of an element");
}

Recipe make_movement(const NodeView& node, const Target& target) {
  const Shape& shape = node.output_info().shape;
  std::vector<Launch> launches;
  const auto fill = [&](size_t input, const ViewAddressing& from) {
    launches.push_back(copy_launch(node, input, shape, from, {}, target));
  };
  const auto place = [&](size_t input, const Shape& corner) {
    const Shape& block = node.input_info(input).shape;
    launches.push_back(copy_launch(node, input, block, {0, dense_strides(block)}, corner, target));
  };
  if (const auto* view = node.as<op::View>()) {
    fill(0, addressing_of(*view, node.input_info().shape));
  } else if (node.as<op::Reshape>()) {
    fill(0, {0, dense_strides(shape)});
  } else if (const auto* pad = node.as<op::Pad>()) {
    fill(1, {0, broadcast_strides({}, shape)});
    place(0, pad->before);
  } else {
    const int axis = node.as<op::Concat>()->axis;
    Shape corner = Shape::filled(shape.rank(), 0);
    for (size_t i = 0; i < node.input_count(); ++i) {
      place(i, corner);
      corner[axis] += node.input_info(i).shape[axis];
    }
  }
  return {{.kernel = "move"}, std::move(launches)};
}

void check_gather(const NodeView& node) {
  gathering_of(node);
}

Recipe make_gather(const NodeView& node, const Target& target) {
  const bool is_table = node.as<op::Lookup>() != nullptr;
  const std::vector tensors{Argument::input(is_table ? 1 : 0), Argument::input(is_table ? 0 : 1),
                            Argument::output(), Argument::fault()};
  const Grid grid{node.output_info().shape.elements(), 1, 1};
  return {{.kernel = "gather"}, {target.launch({"gather"}, grid, gathering_of(node), tensors)}};
}

}  // namespace ulna::gpu
