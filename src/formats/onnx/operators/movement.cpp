#include "formats/common/movement.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "formats/onnx/operators.hpp"

namespace ulna::onnx {
namespace {

/// The listed axes of `x`, or else its first `count`.
Shape axes_or_first(Term x, const std::optional<std::vector<int64_t>>& listed, size_t count) {
  check_model(!listed || listed->size() == count, "its lists should all have {} entries", count);
  Shape axes;
  for (size_t i = 0; i < count; ++i) {
    const int axis = x.axis(listed ? (*listed)[i] : static_cast<int64_t>(i));
    check_model(std::ranges::count(axes, axis) == 0, "it lists axis {} twice", axis);
    axes.push_back(axis);
  }
  return axes;
}

Lower transpose(NodeReader& node) {
  return [stated = Shape(node.integers("perm"))](const OnnxNode& c) {
    const Term x = c.weights(0);
    if (stated.rank() > 0) return x.transpose(stated);
    Shape reversed = x.shape();
    std::iota(reversed.begin(), reversed.end(), 0);
    std::ranges::reverse(reversed);
    return x.transpose(reversed);
  };
}

Lower concatenation(NodeReader& node) {
  return [axis = node.integer("axis")](const OnnxNode& c) {
    return concat(c.stored_alike(0, c.input_count()), axis);
  };
}

Lower split(NodeReader& node) {
  const int64_t axis = node.integer("axis", 0);
  const ListArgument argument = node.list_argument("split", 13, 1);
  const int count = node.output_count();
  check_model(count > 0 && node.integer("num_outputs", count) == count,
              "its {} outputs are not as many as it states", count);
  const bool may_be_uneven = node.version() >= 18;
  return [=](const OnnxNode& c) {
    const Term x = c.stored(0);
    const int64_t extent = x.extent(axis);
    const std::vector<int64_t> sizes = argument.read(c).value_or(std::vector<int64_t>());
    check_model(sizes.empty() ? may_be_uneven || extent % count == 0 : std::ssize(sizes) == count,
                "it can't split {} elements into {} parts as stated", extent, count);
    int64_t start = 0;
    for (int i = 0; i < count; ++i) {
      const int64_t size =
          sizes.empty() ? std::min(ceil_div(extent, count), extent - start) : sizes[i];
      c.set_output(i, x.slice(axis, start, size));
      start += size;
    }
    check_model(start == extent, "its parts add up to {}, and not to {}", start, extent);
    return Term();
  };
}

/// Where a slice begins may be known only at run time. Plans then depend on just its extents, which
/// `measure` computes beforehand, so that a sliding window is planned once.
class Slice {
 public:
  explicit Slice(NodeReader& node)
      : starts_(node.list_argument("starts", 10, 1)),
        ends_(node.list_argument("ends", 10, 2)),
        axes_(node.list_argument("axes", 10, 3)) {
    if (node.version() < 10) {
      check_model(starts_.attribute && ends_.attribute, "it lacks its starts or its ends");
      return;
    }
    check_model(node.has_input(1) && node.has_input(2), "it lacks its starts or its ends");
    if (node.operand(1).constant.constant && node.operand(2).constant.constant) return;
    extents_input_ =
        node.prepare(5, [slice = *this](const OnnxNode& c) { return slice.measure(c); });
  }

  Term operator()(const OnnxNode& c) const {
    return extents_input_ && !is_fixed(c) ? slice_at_run_time(c) : slice_now(c);
  }

 private:
  struct Course {
    Shape axes;
    Shape steps;
  };

  static bool is_fixed(const OnnxNode& c) {
    return c.input(1).is_constant() && c.input(2).is_constant();
  }

  Course course(const OnnxNode& c, size_t count) const {
    const Shape axes = axes_or_first(c.weights(0), axes_.read(c), count);
    const Shape steps = c.has_input(4) ? Shape(c.known_integers(4)) : Shape::filled(axes.rank(), 1);
    check_model(steps.rank() == axes.rank() && std::ranges::count(steps, 0) == 0,
                "steps {} should have an entry other than 0 for each of {} axes", steps, count);
    return {axes, steps};
  }

  Term slice_now(const OnnxNode& c) const {
    const Term x = c.stored(0);
    const std::vector<int64_t> starts = *starts_.read(c);
    const std::vector<int64_t> ends = *ends_.read(c);
    check_model(starts.size() == ends.size(), "it has {} starts but {} ends", starts.size(),
                ends.size());
    const auto [axes, steps] = course(c, starts.size());
    std::vector<lower::Stretch> stretches;
    for (const int64_t extent : x.shape()) stretches.push_back({0, extent});
    for (int i = 0; i < axes.rank(); ++i) {
      const int64_t extent = x.extent(axes[i]);
      stretches[axes[i]] =
          lower::python_slice(extent, std::max(starts[i], -extent), ends[i], steps[i]);
    }
    return c.term(lower::slice(c.builder(), x, stretches));
  }

  /// Entry `i` of the starts (input 1) or the ends (input 2), as an index within reach of the axis.
  static Term bound(const OnnxNode& c, int input, const Course& course, int i) {
    const auto extent = static_cast<double>(c.weights(0).extent(course.axes[i]));
    const Term stated = c.input(input).flatten().slice(0, i, 1).cast(DataType::int64);
    const Term index = (stated < 0).select(stated.clamp({.max = 0}) + extent, stated);
    if (course.steps[i] > 0) return index.clamp({0, extent});
    return index.clamp({std::min(input == 1 ? 0.0 : -1.0, extent - 1), extent - 1});
  }

  Term measure(const OnnxNode& c) const {
    if (is_fixed(c) || c.input(1).elements() == 0) return c.input(1);
    const Course along = course(c, c.input(1).elements());
    std::vector<Term> extents;
    for (int i = 0; i < along.axes.rank(); ++i) {
      const Term shortfall = bound(c, 1, along, i) - bound(c, 2, along, i);
      const Term steps = shortfall.apply(BinaryKind::floor_divide, c.integer(along.steps[i]));
      extents.push_back(steps.apply(UnaryKind::negate).clamp({.min = 0}));
    }
    return concat(extents, 0);
  }

  Term slice_at_run_time(const OnnxNode& c) const {
    const std::vector<int64_t> extents = c.known_integers(*extents_input_);
    const Course along = course(c, extents.size());
    Term x = c.stored(0);
    for (int i = 0; i < along.axes.rank(); ++i) {
      const Term offsets = c.iota(extents[i]) * c.integer(along.steps[i]);
      x = x.gather(along.axes[i], offsets + bound(c, 1, along, i));
    }
    return x;
  }

  ListArgument starts_;
  ListArgument ends_;
  ListArgument axes_;
  std::optional<int> extents_input_;
};

/// Negative amounts crop, and may reach past the input into the padding at its other end.
Term pad_with(Term fill, Term x, const Shape& before, const Shape& after) {
  Shape shape = x.shape();
  bool leaves_input = true;
  for (int axis = 0; axis < x.rank(); ++axis) {
    leaves_input &= std::min(before[axis], after[axis]) >= -shape[axis];
    shape[axis] = checked_add(checked_add(shape[axis], before[axis]), after[axis]);
    check_model(shape[axis] >= 0, "padding {} and {} removes more than all of {}", before, after,
                x.shape());
  }
  return leaves_input ? x.with(lower::pad(x.builder(), x, before, after, fill))
                      : fill.reshape({}).broadcast(shape);
}

Lower pad(NodeReader& node) {
  using lower::Border;
  const auto border = node.choice<std::optional<Border>>("mode", {{"constant", {}},
                                                                  {"reflect", Border::reflect},
                                                                  {"edge", Border::edge},
                                                                  {"wrap", Border::wrap}});
  const ListArgument amounts = node.list_argument("pads", 11, 1);
  const ListArgument listed_axes{.input = 3};
  check_model(amounts.attribute || node.has_input(1), "it has no pads");
  const float value = node.version() < 11 ? node.real("value", 0) : 0;
  return [=](const OnnxNode& c) {
    const bool has_fill = c.has_input(2) && c.weights(2).elements() > 0;
    const Term x = border || (!has_fill && value == 0) ? c.stored(0) : c.stored_as_target(0);
    const std::vector<int64_t> pads = *amounts.read(c);
    const size_t count = c.has_input(3) ? c.input(3).elements() : x.rank();
    check_model(pads.size() == 2 * count, "it has {} pads for {} axes", pads.size(), count);
    const Shape axes = axes_or_first(x, listed_axes.read(c), count);
    Shape before = Shape::filled(x.rank(), 0);
    Shape after = before;
    for (int i = 0; i < axes.rank(); ++i) {
      before[x.axis(axes[i])] = pads[i];
      after[x.axis(axes[i])] = pads[count + i];
    }
    if (border) return c.term(lower::pad(c.builder(), x, before, after, *border));
    const DataType type = x.quantization() ? DataType::float32 : x.type();
    Term fill = has_fill ? c.input(2) : c.scalar(type, value);
    if (x.quantization()) fill = requantize(fill, x.encoding());
    return pad_with(fill, x, before, after);
  };
}

Lower center_crop_pad(NodeReader& node) {
  const ListArgument listed_axes = node.list_argument("axes", any_number, 2);
  return [listed_axes](const OnnxNode& c) {
    Term x = c.input(0);
    const Shape wanted = c.known_shape(1);
    const Shape axes = axes_or_first(x, listed_axes.attribute, wanted.rank());
    for (int i = 0; i < axes.rank(); ++i) {
      const int64_t growth = wanted[i] - x.extent(axes[i]);
      x = x.pad(axes[i], growth / 2, growth - growth / 2);
    }
    return x;
  };
}

Lower crop(NodeReader& node) {
  const std::vector<int64_t> border = node.integers("border");
  const std::vector<int64_t> size = node.integers("scale");
  const bool valid =
      std::ranges::all_of(border, [](int64_t n) { return n >= 0 && n <= INT32_MAX; });
  check_model(valid && border.size() == 4 && (size.empty() || size.size() == 2),
              "it needs four borders, and two extents or none");
  return [=](const OnnxNode& c) {
    const Term x = c.stored(0);
    const int64_t height = size.empty() ? x.extent(2) - border[1] - border[3] : size[0];
    const int64_t width = size.empty() ? x.extent(3) - border[0] - border[2] : size[1];
    return x.slice(2, border[1], height).slice(3, border[0], width);
  };
}

Term tile(const OnnxNode& c) {
  return c.term(lower::tile(c.builder(), c.stored(0), c.known_shape(1)));
}

template <auto rearrange>
Lower blocks(NodeReader& node) {
  using lower::DepthOrder;
  const int64_t block = node.positive("blocksize");
  const auto order = node.choice<DepthOrder>(
      "mode", {{"DCR", DepthOrder::block_major}, {"CRD", DepthOrder::channel_major}});
  return [=](const OnnxNode& c) {
    return c.term(rearrange(c.builder(), c.stored(0).move_axis(1, -1), block, order))
        .move_axis(-1, 1);
  };
}

Lower reverse_sequence(NodeReader& node) {
  const int64_t batch = node.integer("batch_axis", 1);
  const int64_t time = node.integer("time_axis", 0);
  return [=](const OnnxNode& c) {
    return c.term(lower::reverse_sequences(c.builder(), c.stored(0), c.input(1), batch, time));
  };
}

using enum Quantized;

}  // namespace

std::span<const Operator> movement_operators() {
  static constexpr auto operators = std::to_array<Operator>({
      {"CenterCropPad", 18, takes(2), center_crop_pad},
      {"Concat", 4, takes(1, any_number), concatenation, commutes_with_all},
      {"Crop", 1, takes(1), crop, commutes},
      {"DepthToSpace", 1, takes(1), blocks<lower::depth_to_space>, commutes},
      {"Pad", 2, takes(1, 4), pad, commutes},
      {"ReverseSequence", 10, takes(2), reverse_sequence, commutes},
      {"Slice", 1, takes(1, 5), construct<Slice>, commutes},
      {"SpaceToDepth", 1, takes(1), blocks<lower::space_to_depth>, commutes},
      {"Split", 2, takes(1, 2).gives(any_number), split, commutes},
      {"Tile", 6, takes(2), plain<tile>, commutes},
      {"Transpose", 1, takes(1), transpose, commutes},
  });
  return operators;
}

}  // namespace ulna::onnx
