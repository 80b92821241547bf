
#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "formats/onnx/operators/products.hpp"
#include "formats/onnx/operators/windows.hpp"
#include "formats/onnx/rules.hpp"

// Operators that read an image at positions which are computed at run time.

namespace ulna::onnx {
namespace {

enum class Interpolation : uint8_t { nearest, linear, cubic };
enum class Outside : uint8_t { zeros, border, reflection };

struct Tap {
  Term index;
  /// Empty for a weight of 1.
  Term weight;
};

struct Sampler {
  Interpolation filter = Interpolation::linear;
  Outside outside = Outside::zeros;
  /// Whether the image ends at the centres of its outer pixels, and not at their edges.
  bool ends_at_centres = false;

  /// Reads `image` [N, spatial..., C] at `places`, one [N, P] for each spatial axis, as [N, P, C].
  Term sample(Term image, const std::vector<Term>& places) const {
    std::vector<Tap> taps{{}};
    for (size_t axis = 0; axis < places.size(); ++axis) {
      const int64_t extent = image.extent(static_cast<int64_t>(axis) + 1);
      check_model(extent > 0, "it can't sample an empty image");
      // Real zeros, since a weight of 0 would not hide a NaN at the border.
      if (outside == Outside::zeros) image = image.pad(static_cast<int64_t>(axis) + 1, 1, 1);
      const int64_t stride = image.extent(static_cast<int64_t>(axis) + 1);
      std::vector<Tap> combined;
      for (const Tap& next : taps_at(places[axis])) {
        const auto [index, weight] = confine(next, extent);
        for (const Tap& tap : taps) {
          const Term before = tap.index ? tap.index * stride : Term();
          combined.push_back({before + index, tap.weight * weight});
        }
      }
      taps = std::move(combined);
    }
    const Shape& shape = image.shape();
    const Term pixels =
        image.reshape({shape[0], shape.elements(1, shape.rank() - 1), shape.back()});
    Term sum;
    for (const auto& [index, weight] : taps) {
      const Term picked = pixels.apply(op::Gather{.axis = 1, .batch_axes = 1}, {index});
      sum = sum + (weight ? picked * weight.cast(image.type()).unsqueeze(2) : picked);
    }
    return sum;
  }

  std::vector<Tap> taps_at(Term place) const {
    if (filter == Interpolation::nearest) return {{place.apply(UnaryKind::round)}};
    const Term first = place.apply(UnaryKind::floor);
    const Term t = place - first;
    if (filter == Interpolation::linear) return {{first, 1 - t}, {first + 1, t}};
    // Keys' cubic, with a = -0.75.
    const auto near = [](Term d) { return (d * 1.25 - 2.25) * d * d + 1; };
    const auto far = [](Term d) { return (((d - 5) * d + 8) * d - 4) * -0.75; };
    return {{first - 1, far(t + 1)},
            {first, near(t)},
            {first + 1, near(1 - t)},
            {first + 2, far(2 - t)}};
  }

  /// The same tap with an int64 index inside the image, or inside its border of zeros.
  Tap confine(Tap tap, int64_t extent) const {
    const auto last = static_cast<double>(extent - 1);
    if (outside == Outside::zeros) {
      const Term inside = (tap.index >= 0) & (tap.index < last + 1);
      return {inside.select(tap.index + 1, tap.index.scalar(0)).cast(DataType::int64),
              tap.weight ? inside.select(tap.weight, tap.weight.scalar(0)) : Term()};
    }
    if (outside == Outside::reflection && extent > 1) {
      const Term phase =
          tap.index.apply(BinaryKind::modulo, 2 * (ends_at_centres ? last : last + 1));
      tap.index =
          phase.apply(BinaryKind::minimum, (ends_at_centres ? 2 * last : 2 * last + 1) - phase);
    }
    return {tap.index.cast(DataType::int64).clamp({0, last}), tap.weight};
  }
};

Lower grid_sample(NodeReader& reader) {
  const Sampler sampler{
      reader.choice<Interpolation>("mode", {{"linear", Interpolation::linear},
                                            {"bilinear", Interpolation::linear},
                                            {"nearest", Interpolation::nearest},
                                            {"cubic", Interpolation::cubic},
                                            {"bicubic", Interpolation::cubic}}),
      reader.choice<Outside>("padding_mode", {{"zeros", Outside::zeros},
                                              {"border", Outside::border},
                                              {"reflection", Outside::reflection}}),
      reader.flag("align_corners")};
  return [sampler](const OnnxNode& node) {
    const Term x = node.input(0);
    const Shape extents = spatial_extents(x.shape());
    const Term grid = node.input(1).widen();
    check_model(grid.rank() == x.rank() && grid.extent(-1) == extents.rank(),
                "grid {} doesn't suit {}", grid.shape(), x.shape());
    check_supported(extents.rank() <= 3, "{} spatial axes are not implemented", extents.rank());
    const Shape points{grid.extent(0), grid.shape().elements(1, grid.rank() - 1)};
    std::vector<Term> places;
    for (int axis = 0; axis < extents.rank(); ++axis) {
      const auto extent = static_cast<double>(extents[axis]);
      const Term shifted = grid.at(-1, extents.rank() - 1 - axis).reshape(points) + 1;
      places.push_back(sampler.ends_at_centres ? shifted / 2 * (extent - 1)
                                               : (shifted * extent - 1) / 2);
    }
    Shape shape = grid.shape();
    shape[shape.rank() - 1] = x.extent(1);
    const bool whole = sampler.filter == Interpolation::nearest || is_float(x.type());
    const Term image = (whole ? x.widen() : x.cast(DataType::float64)).move_axis(1, -1);
    return sampler.sample(image, places).reshape(shape).move_axis(-1, 1).cast(x.type());
  };
}

Lower affine_grid(NodeReader& reader) {
  return [align_corners = reader.flag("align_corners")](const OnnxNode& node) {
    const Term theta = node.input(0).widen();
    const Shape extents = spatial_extents(node.known_shape(1));
    const int rank = extents.rank();
    // Homogeneous coordinates, the innermost axis first.
    std::vector<Term> columns;
    for (int axis = rank - 1; axis >= 0; --axis) {
      const auto extent = static_cast<double>(extents[axis]);
      const Term index = node.iota(extents[axis], theta.type());
      const Term fraction =
          align_corners ? index * 2 / std::max(extent - 1, 1.0) : (index * 2 + 1) / extent;
      columns.push_back((fraction - 1).along(axis, rank).broadcast(extents).flatten().unsqueeze(1));
    }
    columns.push_back(theta.filled({extents.elements(), 1}, 1));
    Shape shape = extents;
    shape.insert(0, theta.extent(0));
    shape.push_back(rank);
    return project(concat(columns, 1), theta).reshape(shape).cast(node.input(0).type());
  };
}

/// Samples what each tap of each window sees, and then multiplies that by the weights.
Lower deform_conv(NodeReader& reader) {
  const int64_t groups = reader.positive("group", 1);
  const int64_t offset_groups = reader.positive("offset_group", 1);
  return [=, attributes = WindowAttributes::read(reader)](const OnnxNode& node) {
    const Term x = node.input(0).widen();
    const Term weights = node.input(1).widen();
    const Window window = attributes.over(x.shape(), spatial_extents(weights.shape()));
    const Shape extents = spatial_extents(node.input(2).shape());
    const int rank = window.rank();
    check_model(extents.rank() == rank && x.extent(1) % offset_groups == 0,
                "offsets {} in {} groups don't suit {}", node.input(2).shape(), offset_groups,
                x.shape());
    const int64_t images = x.extent(0) * offset_groups;
    const int64_t taps = window.size.elements();
    const int64_t points = extents.elements();

    const Term offsets = node.input(2).widen().reshape({images, taps, rank, points});
    std::vector<Term> places;
    for (int axis = 0; axis < rank; ++axis) {
      const auto ramp = [&](const Shape& shape, int64_t step) {
        const Term line = node.iota(shape[axis], x.type()) * step;
        return line.along(axis, rank).broadcast(shape).flatten();
      };
      const Term regular = ramp(window.size, window.dilation[axis]).unsqueeze(1) +
                           ramp(extents, window.stride[axis]) - window.pad_before[axis];
      places.push_back((offsets.at(2, axis) + regular).reshape({images, taps * points}));
    }
    Shape split = x.shape();
    split[0] = images;
    split[1] /= offset_groups;
    Term seen = Sampler().sample(x.reshape(split).move_axis(1, -1), places).move_axis(2, 1);
    if (node.has_input(4)) seen = seen * node.input(4).widen().reshape({images, 1, taps * points});

    Shape shape = node.input(2).shape();
    shape[1] = weights.extent(0);
    const Term filters = weights.reshape({groups, -1, weights.extent(1) * taps});
    Term y =
        filters
            .apply(op::MatMul{}, {seen.reshape({x.extent(0), groups, filters.extent(2), points})})
            .reshape(shape);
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
