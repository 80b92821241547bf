// Layers that move elements, or look only at shapes.

#include "formats/common/movement.hpp"

#include <algorithm>
#include <array>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "formats/arm_nn/rules.hpp"
#include "formats/common/indices.hpp"

namespace ulna::arm_nn {
namespace {

/// Whole rows of a list, such as the origins of views.
std::vector<Shape> rows_of(const std::vector<int64_t>& numbers, int rows, int width) {
  check_model(std::ssize(numbers) == int64_t{rows} * width, "it needs {} lists of {} numbers", rows,
              width);
  std::vector<Shape> all(rows);
  for (int row = 0; row < rows; ++row)
    all[row] = Shape(std::span(numbers).subspan(row * width, width));
  return all;
}

/// What comes before each of `count` axes, and what comes after.
std::pair<Shape, Shape> margins_of(const LayerNode& node, int count) {
  std::pair<Shape, Shape> margins;
  for (const Shape& pair : rows_of(node.descriptor.list("margins"), count, 2)) {
    margins.first.push_back(pair[0]);
    margins.second.push_back(pair[1]);
  }
  return margins;
}

Term operand_as_result(const LayerNode& node, int index) {
  return convert(node.stored(index), node.encoding());
}

Term reshape(const LayerNode& node) {
  // A dimension of -1 has come through an unsigned number.
  Shape shape = node.descriptor.shape("shape");
  std::ranges::replace(shape, UINT32_MAX, -1);
  return node.stored(0).reshape(shape);
}

Term transpose(const LayerNode& node) {
  return node.stored(0).transpose(node.descriptor.shape("axes"));
}

/// Its list says where each axis goes, and not where each comes from.
Term permute(const LayerNode& node) {
  const Shape places = node.descriptor.shape("axes");
  Shape axes = Shape::filled(places.rank(), 0);
  for (int axis = 0; axis < places.rank(); ++axis)
    axes[lower::checked_axis(places[axis], places.rank())] = axis;
  return node.stored(0).transpose(axes);
}

Term concatenate(const LayerNode& node) {
  const int rank = node.stored(0).rank();
  const std::vector<Shape> origins =
      rows_of(node.descriptor.list("origins"), node.input_count(), rank);
  std::multimap<std::vector<int64_t>, Term> views;
  for (int i = 0; i < node.input_count(); ++i)
    views.emplace(std::vector(origins[i].begin(), origins[i].end()), operand_as_result(node, i));

  // Arm NN's reference goes by the origins alone, so programs may leave the axis unset.
  const std::vector<int64_t>& last = views.rbegin()->first;
  const auto axis = std::ranges::max_element(last) - last.begin();
  std::vector<Term> parts;
  std::vector<int64_t> next(rank);
  for (const auto& [origin, part] : views) {
    check_supported(origin == next, "views that don't follow each other along one axis");
    next[axis] += part.extent(axis);
    parts.push_back(part);
  }
  return concat(parts, axis);
}

Term box_of(Term x, const Shape& origin, const Shape& size) {
  check_model(origin.rank() == x.rank() && size.rank() == x.rank(), "{} has no part {} at {}",
              x.shape(), size, origin);
  std::vector<lower::Stretch> stretches(x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) stretches[axis] = {origin[axis], size[axis]};
  return x.slice(stretches);
}

Term split(const LayerNode& node) {
  const Term x = node.stored(0);
  node.declared_output();
  const auto origins = rows_of(node.descriptor.list("origins"), node.output_count(), x.rank());
  const auto sizes = rows_of(node.descriptor.list("sizes"), node.output_count(), x.rank());
  for (int i = 1; i < node.output_count(); ++i) node.set_output(i, box_of(x, origins[i], sizes[i]));
  return box_of(x, origins[0], sizes[0]);
}

Term slice(const LayerNode& node) {
  return box_of(node.stored(0), node.descriptor.shape("begin"), node.descriptor.shape("size"));
}

Term strided_slice(const LayerNode& node) {
  const Descriptor& d = node.descriptor;
  const Shape begin = d.shape("begin");
  const Shape end = d.shape("end");
  const Shape steps = d.shape("steps");
  Term x = node.stored(0);
  check_model(begin.rank() == x.rank() && end.rank() == x.rank() && steps.rank() == x.rank(),
              "its lists don't suit {}", x.shape());
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    const auto is_set = [&](std::string_view mask) { return (d[mask] >> axis & 1) != 0; };
    const auto limit = [&](std::string_view mask, const Shape& list) {
      return is_set(mask) ? std::nullopt : std::optional<Extent>(list[axis]);
    };
    const bool shrinks = is_set("shrink_mask");
    const lower::Stretch stretch =
        lower::python_slice(x.extent(axis), limit("begin_mask", begin),
                            shrinks ? std::nullopt : limit("end_mask", end), steps[axis]);
    x = shrinks ? x.at(axis, stretch.start)
                : x.slice(axis, stretch.start, stretch.count, stretch.step);
  }
  return x;
}

void check_strided_slice(const Descriptor& descriptor) {
  check_supported(descriptor["ellipsis_mask"] == 0, "an ellipsis");
  check_supported(descriptor["new_axis_mask"] == 0, "new axes");
}

Term stack(const LayerNode& node) {
  std::vector<Term> parts(std::max(node.input_count(), 1));
  for (int i = 0; i < std::ssize(parts); ++i)
    parts[i] = operand_as_result(node, i).unsqueeze(node.descriptor["axis"]);
  return concat(parts, node.descriptor["axis"]);
}

Term pad(const LayerNode& node) {
  const Term x = node.stored(0);
  const auto [before, after] = margins_of(node, x.rank());
  // The value is a stored one, even if the tensor is quantised.
  if (node.descriptor["mode"] == 0)
    return x.pad(before, after, x.scalar(node.descriptor.real("value")));
  return lower::pad(
      x, before, after,
      node.descriptor["mode"] == 1 ? lower::Border::reflect : lower::Border::symmetric);
}

/// The blocks of an image in channels-last, or of a sequence, which is taken as one column.
struct BatchBlocks {
  explicit BatchBlocks(const LayerNode& node)
      : x(node.channels_last(node.stored(0))), size(node.descriptor.shape("block")) {
    check_model((x.rank() == 3 || x.rank() == 4) && size.rank() == x.rank() - 2 &&
                    std::ranges::min(size) > 0,
                "blocks of {} don't suit {}", size, x.shape());
    const auto [first, second] = margins_of(node, size.rank());
    is_sequence = x.rank() == 3;
    before = {0, first[0], is_sequence ? 0 : first[1], 0};
    after = {0, second[0], is_sequence ? 0 : second[1], 0};
    if (!is_sequence) return;
    x = x.unsqueeze(2);
    size.push_back(1);
  }

  Term x;
  Shape size;
  Shape before;
  Shape after;
  bool is_sequence;
};

Term space_to_batch(const LayerNode& node) {
  auto [x, size, before, after, is_sequence] = BatchBlocks(node);
  x = x.pad(before, after, x.scalar(x.quantization() ? x.quantization().zero_point() : 0));
  const Extent rows = x.extent(1) / size[0];
  const Extent columns = x.extent(2) / size[1];
  x = x.reshape({x.extent(0), rows, size[0], columns, size[1], x.extent(3)});
  x = x.transpose({2, 4, 0, 1, 3, 5}).reshape({-1, rows, columns, x.extent(5)});
  return node.own_layout(is_sequence ? x.squeeze(2) : x);
}

Term batch_to_space(const LayerNode& node) {
  auto [x, size, before, after, is_sequence] = BatchBlocks(node);
  x = x.reshape({size[0], size[1], -1, x.extent(1), x.extent(2), x.extent(3)});
  x = x.transpose({2, 3, 0, 4, 1, 5});
  x = x.reshape({x.extent(0), x.shape().elements(1, 3), x.shape().elements(3, 5), x.extent(5)});
  for (const int axis : {1, 2})
    x = x.slice(axis, before[axis], x.extent(axis) - before[axis] - after[axis]);
  return node.own_layout(is_sequence ? x.squeeze(2) : x);
}

template <Term (*Move)(Term, int64_t, lower::DepthOrder)>
Term move_depth(const LayerNode& node) {
  return node.own_layout(Move(node.channels_last(node.stored(0)), node.descriptor["block"],
                              lower::DepthOrder::block_major));
}

Term channel_shuffle(const LayerNode& node) {
  const Term x = node.stored(0);
  const int axis = x.axis(node.descriptor["axis"]);
  const int64_t groups = node.descriptor["groups"];
  check_model(groups > 0 && x.extent(axis) % groups == 0, "{} channels don't form {} groups",
              x.extent(axis), groups);
  const Extents& shape = x.shape();
  return x.reshape({shape.elements(0, axis), groups, shape[axis] / groups, -1})
      .transpose({0, 2, 1, 3})
      .reshape(shape);
}

Term gather(const LayerNode& node) {
  return node.stored(0).gather(node.descriptor["axis"], node.stored(1));
}

Term gather_nd(const LayerNode& node) {
  return node.stored(0).apply(op::GatherSlices{}, {node.stored(1)});
}

/// Without an input of its own, its first operand is the shape of one that is all zeros.
Term scatter_nd(const LayerNode& node) {
  using enum ScatterKind;
  constexpr std::array functions{replace, add, add, maximum, minimum, multiply};
  constexpr int64_t subtract = 2;
  const int64_t code = node.descriptor["function"];
  const Term updates = code == subtract ? node.value(2).apply(UnaryKind::negate) : node.value(2);
  const Term data = node.descriptor["has_input"] != 0
                        ? node.value(0)
                        : updates.filled(Shape(node.known_integers(0)), 0);
  return data.apply(op::ScatterSlices{functions[code]}, {node.stored(1), updates});
}

void check_scatter_nd(const Descriptor& descriptor) {
  require_code(descriptor, "function", 6);
  check_supported(descriptor["has_axis"] == 0, "an axis");
}

Term reverse(const LayerNode& node) {
  Term x = node.stored(0);
  const Axes axes = lower::checked_axes(node.known_integers(1), x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axes.contains(axis)) x = x.reverse(axis);
  }
  return x;
}

Term tile(const LayerNode& node) {
  return lower::tile(node.stored(0), node.descriptor.shape("repeats"));
}

Term broadcast_to(const LayerNode& node) {
  return node.stored(0).broadcast(node.descriptor.shape("shape"));
}

Term fill(const LayerNode& node) {
  const Term value(node.builder(),
                   node.builder().scalar({DataType::float32}, node.descriptor.real("value")));
  const Declaration& result = node.declared_output();
  return convert(value, node.encoding())
      .broadcast(is_settled(result) ? result.info.shape : Shape(node.known_integers(0)));
}

Term shape_of(const LayerNode& node) {
  return node.integers(Shape(node.stored(0).shape()));
}

Term rank_of(const LayerNode& node) {
  return node.integers(Shape{node.stored(0).rank()});
}

}  // namespace

std::vector<Rule> movement_rules() {
  constexpr std::string_view batch_blocks = "block:U margins:U layout:b";
  return {
      {Kind::batch_to_space, "BatchToSpaceNd", batch_to_space, batch_blocks},
      {Kind::broadcast_to, "BroadcastTo", broadcast_to, "shape:U"},
      {Kind::channel_shuffle, "ChannelShuffle", channel_shuffle, "axis groups"},
      {Kind::concat, "Concat", concatenate, origin_fields},
      Rule{Kind::depth_to_space, "DepthToSpace", move_depth<lower::depth_to_space>,
           "block layout:b"}
          .copying(),
      {Kind::fill, "Fill", fill, "value:f"},
      {Kind::gather, "Gather", gather, "axis:i"},
      {Kind::gather_nd, "GatherNd", gather_nd},
      {Kind::merger, "Merger", concatenate, origin_fields},
      Rule{Kind::pad, "Pad", pad, "margins:U value:f mode:b"}.copying().checked(
          [](const Descriptor& descriptor) { require_code(descriptor, "mode", 3); }),
      Rule{Kind::permute, "Permute", permute, "axes:U"}.copying(),
      {Kind::rank, "Rank", rank_of},
      Rule{Kind::reshape, "Reshape", reshape, "shape:U"}.copying(),
      {Kind::reverse, "ReverseV2", reverse},
      Rule{Kind::scatter_nd, "ScatterNd", scatter_nd, "function:b has_input:b=1 axis:i has_axis:b"}
          .checked(check_scatter_nd),
      {Kind::shape, "Shape", shape_of},
      Rule{Kind::slice, "Slice", slice, "begin:U size:U"}.copying(),
      {Kind::space_to_batch, "SpaceToBatchNd", space_to_batch, batch_blocks},
      {Kind::space_to_depth, "SpaceToDepth", move_depth<lower::space_to_depth>, "block layout:b"},
      {Kind::splitter, "Splitter", split, "views:o sizes:L has_axis:b axis:i"},
      {Kind::stack, "Stack", stack, "axis inputs shape:U"},
      Rule{Kind::strided_slice, "StridedSlice", strided_slice,
           "begin:I end:I steps:I begin_mask:i end_mask:i shrink_mask:i ellipsis_mask:i "
           "new_axis_mask:i layout:b"}
          .copying()
          .checked(check_strided_slice),
      {Kind::tile, "Tile", tile, "repeats:U"},
      Rule{Kind::transpose, "Transpose", transpose, "axes:U"}.copying(),
  };
}

}  // namespace ulna::arm_nn
