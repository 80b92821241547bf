

#include "base/fail.hpp"
#include "formats/onnx/operators/products.hpp"
#include "formats/onnx/operators/windows.hpp"
#include "formats/onnx/rules.hpp"

// Operators that read an image at positions which are computed at run time.

namespace ulna::onnx {
namespace {

using Warp = op::Warp;

Term sample(Warp warp, Term image, Term points) {
  warp.fades = true;
  warp.spatial_rank = image.rank() - 2;
  check_supported(warp.spatial_rank <= 3, "{} spatial axes are not implemented", warp.spatial_rank);
  check_model(spatial_extents(image.shape()).elements() > 0, "it can't sample an empty image");
  return image.move_axis(1, -1).apply(warp, {points});
}

Lower grid_sample(NodeReader& reader) {
  using enum Warp::Filter;
  using enum Warp::Outside;
  const Warp warp{
      .filter = reader.choice<Warp::Filter>("mode", {{"linear", linear},
                                                     {"bilinear", linear},
                                                     {"nearest", nearest},
                                                     {"cubic", cubic},
                                                     {"bicubic", cubic}}),
      .outside = reader.choice<Warp::Outside>(
          "padding_mode", {{"zeros", zeros}, {"border", border}, {"reflection", reflection}}),
      .coordinates =
          reader.flag("align_corners") ? Warp::Coordinates::centres : Warp::Coordinates::edges};
  return [warp](const OnnxNode& node) {
    const Term x = node.input(0);
    const Term grid = node.input(1).widen();
    check_model(grid.rank() == x.rank() && grid.extent(-1) == x.rank() - 2,
                "grid {} doesn't suit {}", grid.shape(), x.shape());
    // Integers are truncated afterwards, so they can't afford to lose any bits.
    const bool fits_float32 = size_of(x.type()) <= 2 && warp.filter == nearest;
    const bool needs_doubles = is_float(x.type()) ? x.type() == DataType::float64 : !fits_float32;
    const DataType type = needs_doubles ? DataType::float64 : grid.type();
    return sample(warp, x.cast(type), grid.cast(type)).move_axis(-1, 1).cast(x.type());
  };
}

/// A product of two thin matrices for each image: one with a row for each line of the grid, and one
/// with a column for each number in a line.
Lower affine_grid(NodeReader& reader) {
  return [align_corners = reader.flag("align_corners")](const OnnxNode& node) {
    const Term theta = node.input(0).widen();
    const Extents extents = spatial_extents(node.known_shape(1));
    const int rank = extents.rank();
    check_model(theta.rank() == 3 && theta.extent(1) == rank && theta.extent(2) == rank + 1,
                "theta {} doesn't suit a grid of {}", theta.shape(), extents);
    const auto coordinates = [&](Extent extent) {
      const Term doubled = node.iota(extent, theta.type()) * 2;
      const Extent steps = align_corners && extent > 1 ? extent - 1 : extent;
      return (align_corners ? doubled : doubled + 1) / node.integer(steps).cast(theta.type()) - 1;
    };
    const Extent width = extents.back();
    Extents lines = extents;
    lines[rank - 1] = 1;
    const Term along = coordinates(width).unsqueeze(1) * theta.at(2, 0).unsqueeze(1) +
                       theta.at(2, rank).unsqueeze(1);
    std::vector<Term> left{theta.filled(lines, 1)};
    std::vector<Term> right{along};
    for (int axis = 0; axis < rank - 1; ++axis) {
      left.push_back(coordinates(extents[axis]).along(axis, rank).broadcast(lines));
      right.push_back(theta.at(2, rank - 1 - axis).unsqueeze(1).broadcast(along.shape()));
    }
    Extents shape = extents;
    shape.insert(0, theta.extent(0));
    shape.push_back(rank);
    return concat(left, -1)
        .reshape({lines.elements(), rank})
        .apply(op::MatMul{}, {concat(right, 1).reshape({shape[0], rank, width * rank})})
        .reshape(shape)
        .cast(node.input(0).type());
  };
}

/// Where each tap of each window would be without its offset: [windows, taps, axes], with the
/// innermost axis first.
Term regular_places(const OnnxNode& node, const Window& window, const Extents& extents,
                    DataType type) {
  const int rank = window.rank();
  std::vector<Term> places;
  for (int axis = rank - 1; axis >= 0; --axis) {
    const auto ramp = [&](const Extents& shape, int64_t step) {
      return (node.iota(shape[axis], type) * step).along(axis, rank).broadcast(shape).flatten();
    };
    const Term starts = ramp(extents, window.stride[axis]) - window.pad_before[axis];
    places.push_back((starts.unsqueeze(1) + ramp(window.size, window.dilation[axis])).unsqueeze(2));
  }
  return concat(places, 2);
}

/// Samples what each tap of each window sees, and then multiplies that by the weights.
Lower deform_conv(NodeReader& reader) {
  const int64_t groups = reader.positive("group", 1);
  const int64_t offset_groups = reader.positive("offset_group", 1);
  return [=, attributes = WindowAttributes::read(reader)](const OnnxNode& node) {
    const Term x = node.input(0).widen();
    const Term weights = node.input(1).widen();
    const Window window = attributes.stated(spatial_extents(weights.shape()));
    const Extents extents = spatial_extents(node.input(2).shape());
    const int rank = window.rank();
    check_model(extents.rank() == rank && x.rank() == rank + 2 && x.extent(1) % offset_groups == 0,
                "offsets {} in {} groups don't suit {}", node.input(2).shape(), offset_groups,
                x.shape());
    const Extent batch = x.extent(0);
    const int64_t taps = window.size.elements();
    const Extent points = extents.elements();
    Extents split = x.shape();
    split[0] = batch * offset_groups;
    split[1] = split[1] / offset_groups;
    const Term offsets = node.input(2).widen().reshape({split[0], taps, rank, points});
    const Term places = offsets.reverse(2)
                            .reshape({split[0], taps * rank, points})
                            .move_axis(2, 1)
                            .reshape({split[0], points, taps, rank}) +
                        regular_places(node, window, extents, x.type());
    Term seen = sample({}, x.reshape(split), places);
    if (node.has_input(4))
      seen = seen * node.input(4).widen().reshape({split[0], taps, points, 1}).move_axis(2, 1);

    const Extent depth = weights.extent(1);
    const Term rows = seen.reshape({batch, offset_groups, points * taps, split[1]})
                          .move_axis(1, 2)
                          .reshape({batch, points * taps, groups, depth})
                          .move_axis(2, 1)
                          .reshape({batch, groups, points, taps * depth});
    const Term filters = weights.move_axis(1, -1).reshape({groups, -1, taps * depth});
    Extents shape = node.input(2).shape();
    shape[1] = weights.extent(0);
    Term y =
        project(rows, groups == 1 ? filters.squeeze(0) : filters).move_axis(3, 2).reshape(shape);
    if (node.has_input(3)) y = y + node.input(3).widen().along(1, y.rank());
    return y.cast(node.input(0).type());
  };
}

}  // namespace

std::vector<Rule> sampling_rules() {
  return {
      {"AffineGrid", 20, takes(2), affine_grid},
      Rule{"DeformConv", 19, takes(3, 5), deform_conv}.except("Up to 3 spatial axes"),
      Rule{"GridSample", 16, takes(2), grid_sample}.except("Up to 3 spatial axes"),
      {"com.microsoft:GridSample", 1, takes(2), grid_sample},
  };
}

}  // namespace ulna::onnx
