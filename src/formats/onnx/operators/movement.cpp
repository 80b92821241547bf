#include "formats/common/movement.hpp"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "formats/onnx/rules.hpp"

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

Lower transpose(NodeReader& reader) {
  return [stated = Shape(reader.integers("perm"))](const OnnxNode& node) {
    const Term x = node.weights(0);
    if (stated.rank() > 0) return x.transpose(stated);
    Shape reversed = Shape::filled(x.rank(), 0);
    std::iota(reversed.begin(), reversed.end(), 0);
    std::ranges::reverse(reversed);
    return x.transpose(reversed);
  };
}

Lower concatenation(NodeReader& reader) {
  return [axis = reader.integer("axis")](const OnnxNode& node) {
    return concat(node.stored_alike(0, node.input_count()), axis);
  };
}

Lower split(NodeReader& reader) {
  const int64_t axis = reader.integer("axis", 0);
  const ListArgument argument = reader.list_argument("split", 13, 1);
  const int count = reader.output_count();
  check_model(count > 0 && reader.integer("num_outputs", count) == count,
              "its {} outputs are not as many as it states", count);
  const bool may_be_uneven = reader.version() >= 18;
  return [=](const OnnxNode& node) {
    const Term x = node.stored(0);
    const Extent extent = x.extent(axis);
    const ExtentList sizes = argument.read_extents(node).value_or(ExtentList());
    check_model(sizes.empty() ? may_be_uneven || extent % count == 0 : std::ssize(sizes) == count,
                "it can't split {} elements into {} parts as stated", extent, count);
    Extent start = 0;
    for (int i = 0; i < count; ++i) {
      const Extent size =
          sizes.empty() ? std::min(ceil_div(extent, count), extent - start) : sizes[i];
      node.set_output(i, x.slice(axis, start, size));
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
  explicit Slice(NodeReader& reader)
      : starts_(reader.list_argument("starts", 10, 1)),
        ends_(reader.list_argument("ends", 10, 2)),
        axes_(reader.list_argument("axes", 10, 3)) {
    if (reader.version() < 10) {
      check_model(starts_.attribute && ends_.attribute, "it lacks its starts or its ends");
      return;
    }
    check_model(reader.has_input(1) && reader.has_input(2), "it lacks its starts or its ends");
    if (reader.operand(1).constant.constant && reader.operand(2).constant.constant) return;
    extents_input_ =
        reader.prepare(5, [slice = *this](const OnnxNode& node) { return slice.measure(node); });
  }

  Term operator()(const OnnxNode& node) const {
    return extents_input_ && !is_fixed(node) ? slice_at_run_time(node) : slice_now(node);
  }

 private:
  struct Course {
    Shape axes;
    Shape steps;
  };

  static bool is_fixed(const OnnxNode& node) {
    return node.input(1).is_known() && node.input(2).is_known();
  }

  Course course(const OnnxNode& node, size_t count) const {
    const Shape axes = axes_or_first(node.weights(0), axes_.read(node), count);
    const Shape steps =
        node.has_input(4) ? Shape(node.known_integers(4)) : Shape::filled(axes.rank(), 1);
    check_model(steps.rank() == axes.rank() && std::ranges::count(steps, 0) == 0,
                "steps {} should have an entry other than 0 for each of {} axes", steps, count);
    return {axes, steps};
  }

  Term slice_now(const OnnxNode& node) const {
    const Term x = node.stored(0);
    const ExtentList starts = *starts_.read_extents(node);
    const ExtentList ends = *ends_.read_extents(node);
    check_model(starts.size() == ends.size(), "it has {} starts but {} ends", starts.size(),
                ends.size());
    const auto [axes, steps] = course(node, starts.size());
    std::vector<lower::Stretch> stretches;
    for (const Extent extent : x.shape()) stretches.push_back({0, extent});
    for (int i = 0; i < axes.rank(); ++i) {
      const Extent extent = x.extent(axes[i]);
      stretches[axes[i]] =
          lower::python_slice(extent, std::max(starts[i], -extent), ends[i], steps[i]);
    }
    return x.slice(stretches);
  }

  /// Entry `i` of the starts (input 1) or the ends (input 2).
  static Term stated(const OnnxNode& node, int input, int i) {
    return node.input(input).flatten().slice(0, i, 1).cast(DataType::int64);
  }

  /// A loop may do this on every pass, so a start and its end share each step.
  static Term count_along(const OnnxNode& node, const Course& course, int i) {
    const Extent extent = node.weights(0).extent(course.axes[i]);
    const int64_t step = course.steps[i];
    const ExtentList least{-extent, step > 0 ? -extent : -extent - 1};
    const Term within =
        concat({stated(node, 1, i), stated(node, 2, i)}, 0)
            .apply(BinaryKind::maximum, node.term(node.builder().list(least)))
            .apply(BinaryKind::minimum, node.integer(step > 0 ? extent : extent - 1));
    const Term ends = (within < 0).select(within + node.integer(extent), within);
    const Term start = ends.slice(0, 0, 1);
    const Term end = ends.slice(0, 1, 1);
    const Term count = step == 1 ? end - start
                                 : (start - end)
                                       .apply(BinaryKind::floor_divide, node.integer(step))
                                       .apply(UnaryKind::negate);
    return count.clamp({.min = 0});
  }

  Term measure(const OnnxNode& node) const {
    if (is_fixed(node) || node.input(1).elements() == 0) return node.input(1);
    const Course along = course(node, node.input(1).elements());
    std::vector<Term> extents(along.axes.rank());
    for (int i = 0; i < along.axes.rank(); ++i) extents[i] = count_along(node, along, i);
    return concat(extents, 0);
  }

  Term slice_at_run_time(const OnnxNode& node) const {
    const ExtentList extents = node.known_extents(*extents_input_);
    const Course along = course(node, extents.size());
    Term x = node.stored(0);
    for (int i = 0; i < along.axes.rank(); ++i) {
      const Term offsets = node.iota(extents[i]) * node.integer(along.steps[i]);
      // No slice passes an end of its axis, so a start that counts from the back can stay so.
      const Extent extent = x.extent(along.axes[i]);
      Term start = stated(node, 1, i).apply(BinaryKind::maximum, node.integer(-extent));
      if (along.steps[i] < 0) start = start.apply(BinaryKind::minimum, node.integer(extent - 1));
      x = x.gather(along.axes[i], offsets + start);
    }
    return x;
  }

  ListArgument starts_;
  ListArgument ends_;
  ListArgument axes_;
  std::optional<int> extents_input_;
};

/// Negative amounts crop, and may reach past the input into the padding at its other end.
Term pad_with(Term fill, Term x, const Extents& before, const Extents& after) {
  Extents shape = x.shape();
  bool leaves_input = true;
  for (int axis = 0; axis < x.rank(); ++axis) {
    leaves_input &= before[axis] >= -shape[axis] && after[axis] >= -shape[axis];
    shape[axis] = shape[axis] + before[axis] + after[axis];
    check_model(shape[axis] >= 0, "padding {} and {} removes more than all of {}", before, after,
                x.shape());
  }
  return leaves_input ? x.pad(before, after, fill) : fill.reshape({}).broadcast(shape);
}

Lower pad(NodeReader& reader) {
  using lower::Border;
  const auto border = reader.choice<std::optional<Border>>("mode", {{"constant", {}},
                                                                    {"reflect", Border::reflect},
                                                                    {"edge", Border::edge},
                                                                    {"wrap", Border::wrap}});
  const ListArgument amounts = reader.list_argument("pads", 11, 1);
  const ListArgument listed_axes{.input = 3};
  check_model(amounts.attribute || reader.has_input(1), "it has no pads");
  const float value = reader.version() < 11 ? reader.real("value", 0) : 0;
  return [=](const OnnxNode& node) {
    const bool has_fill = node.has_input(2) && node.weights(2).elements() > 0;
    const Term x = border || (!has_fill && value == 0) ? node.stored(0) : node.stored_as_target(0);
    const ExtentList pads = *amounts.read_extents(node);
    const size_t count = node.has_input(3) ? node.input(3).elements() : Extent(x.rank());
    check_model(pads.size() == 2 * count, "it has {} pads for {} axes", pads.size(), count);
    const Shape axes = axes_or_first(x, listed_axes.read(node), count);
    Extents before = Extents::filled(x.rank(), 0);
    Extents after = before;
    for (int i = 0; i < axes.rank(); ++i) {
      before[x.axis(axes[i])] = pads[i];
      after[x.axis(axes[i])] = pads[count + i];
    }
    if (border) return lower::pad(x, before, after, *border);
    const DataType type = x.quantization() ? DataType::float32 : x.type();
    Term fill = has_fill ? node.input(2) : node.scalar(type, value);
    if (x.quantization()) fill = requantize(fill, x.encoding());
    return pad_with(fill, x, before, after);
  };
}

Lower center_crop_pad(NodeReader& reader) {
  const ListArgument listed_axes = reader.list_argument("axes", any_number, 2);
  return [listed_axes](const OnnxNode& node) {
    Term x = node.input(0);
    const Extents wanted = node.known_shape(1);
    const Shape axes = axes_or_first(x, listed_axes.attribute, wanted.rank());
    for (int i = 0; i < axes.rank(); ++i) {
      const Extent growth = wanted[i] - x.extent(axes[i]);
      x = x.pad(axes[i], growth / 2, growth - growth / 2);
    }
    return x;
  };
}

Lower crop(NodeReader& reader) {
  const std::vector<int64_t> border = reader.integers("border");
  const std::vector<int64_t> size = reader.integers("scale");
  const bool valid =
      std::ranges::all_of(border, [](int64_t n) { return n >= 0 && n <= INT32_MAX; });
  check_model(valid && border.size() == 4 && (size.empty() || size.size() == 2),
              "it needs four borders, and two extents or none");
  return [=](const OnnxNode& node) {
    const Term x = node.stored(0);
    const Extent height = size.empty() ? x.extent(2) - border[1] - border[3] : Extent(size[0]);
    const Extent width = size.empty() ? x.extent(3) - border[0] - border[2] : Extent(size[1]);
    return x.slice(2, border[1], height).slice(3, border[0], width);
  };
}

Term tile(const OnnxNode& node) {
  return lower::tile(node.stored(0), node.known_shape(1));
}

template <auto rearrange>
Lower blocks(NodeReader& reader) {
  using lower::DepthOrder;
  const int64_t block = reader.positive("blocksize");
  const auto order = reader.choice<DepthOrder>(
      "mode", {{"DCR", DepthOrder::block_major}, {"CRD", DepthOrder::channel_major}});
  return [=](const OnnxNode& node) {
    return rearrange(node.stored(0).move_axis(1, -1), block, order).move_axis(-1, 1);
  };
}

Lower reverse_sequence(NodeReader& reader) {
  const int64_t batch = reader.integer("batch_axis", 1);
  const int64_t time = reader.integer("time_axis", 0);
  return [=](const OnnxNode& node) {
    return lower::reverse_sequences(node.stored(0), node.input(1), batch, time);
  };
}

using enum Quantized;

}  // namespace

std::vector<Rule> movement_rules() {
  return {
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
  };
}

}  // namespace ulna::onnx
