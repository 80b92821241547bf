#include "formats/common/movement.hpp"

#include <algorithm>
#include <utility>

#include "base/arithmetic.hpp"
#include "formats/tflite/operators/tables.hpp"

namespace ulna::tflite {
namespace {

using lower::checked_axis;

// ---- Joining and splitting ----

Term concatenation(const TfliteNode& node) {
  const int axis = node.input(0).axis(node.settings.integer("axis"));
  std::vector<Term> parts(node.input_count());
  for (int i = 0; i < node.input_count(); ++i) {
    parts[i] = requantize(node.input(i), node.encoding());
  }
  return concat(parts, axis).clamp(fused_bounds(node));
}

Term pack(const TfliteNode& node) {
  const int axis = checked_axis(node.settings.integer("axis"), node.input(0).rank() + 1);
  std::vector<Term> parts(node.input_count());
  for (int i = 0; i < node.input_count(); ++i) {
    parts[i] = requantize(node.input(i), node.encoding()).unsqueeze(axis);
  }
  return concat(parts, axis);
}

Term unpack(const TfliteNode& node) {
  const Term x = node.input(0);
  const int axis = x.axis(node.settings.integer("axis"));
  check_model(x.extent(axis) == node.output_count(), "axis {} of {} doesn't have {} parts", axis,
              x.shape(), node.output_count());
  for (int i = 0; i < node.output_count(); ++i) node.set_output(i, x.at(axis, i));
  return {};
}

Term split_into(const TfliteNode& node, Term x, int axis, const ExtentList& sizes) {
  check_model(std::ssize(sizes) == node.output_count(), "it has {} outputs, but {} sizes",
              node.output_count(), sizes.size());
  Extent start = 0;
  for (int i = 0; i < node.output_count(); ++i) {
    node.set_output(i, x.slice(axis, start, sizes[i]));
    start += sizes[i];
  }
  check_model(start == x.extent(axis), "axis {} of {} can't be split into parts of {}", axis,
              x.shape(), join(sizes));
  return {};
}

Term split(const TfliteNode& node) {
  const Term x = node.input(1);
  const int axis = x.axis(node.known_integer(0));
  const int parts = std::max(node.output_count(), 1);
  return split_into(node, x, axis, ExtentList(parts, x.extent(axis) / parts));
}

Term split_v(const TfliteNode& node) {
  ExtentList sizes = node.known_extents(1);
  const Term x = node.input(0);
  const int axis = x.axis(node.known_integer(2));
  if (const auto open = std::find(sizes.begin(), sizes.end(), -1); open != sizes.end()) {
    Extent others = 1;
    for (const Extent size : sizes) others += size;
    *open = x.extent(axis) - others;
  }
  return split_into(node, x, axis, sizes);
}

// ---- Slices ----

Term slice(const TfliteNode& node) {
  const Extents sizes = node.known_shape(2);
  Term x = node.input(0);
  const Extents shape = x.shape();
  check_model(sizes.rank() == shape.rank() && node.input(1).shape() == Shape{shape.rank()},
              "it doesn't have one start and one size for each axis of {}", shape);
  if (node.input(1).is_known() || std::count(sizes.begin(), sizes.end(), -1) > 0) {
    const Extents starts = node.known_shape(1);
    std::vector<lower::Stretch> stretches(shape.rank());
    for (int axis = 0; axis < shape.rank(); ++axis) {
      check_model(starts[axis] >= 0, "it can't start at {}", starts);
      stretches[axis] = {starts[axis],
                         sizes[axis] == -1 ? shape[axis] - starts[axis] : sizes[axis]};
    }
    return x.slice(stretches);
  }
  // The shape doesn't depend on the starts, so they can stay run-time values.
  // An axis that is taken whole needs no copy. If its start isn't 0, the first cut fails for it.
  Term starts = node.input(1);
  std::vector<int> cut_axes;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (sizes[axis] != shape[axis] || (cut_axes.empty() && axis + 1 == shape.rank())) {
      cut_axes.push_back(axis);
      continue;
    }
    const Term fits = starts.slice(0, axis, 1).equals(0);
    starts = fits.select(starts, starts.scalar(-1));
  }
  for (const int axis : cut_axes)
    x = lower::slice_from(x, axis, starts.slice(0, axis, 1), sizes[axis]);
  return x;
}

/// One item of a subscript such as `x[1:, ..., None, 3]`.
struct Subscript {
  enum class Kind : uint8_t { range, index, new_axis, ellipsis };

  Kind kind;
  bool open_begin;
  bool open_end;
};

Subscript subscript(const Settings& settings, int place) {
  const auto flagged = [&](std::string_view mask) {
    return (settings.integer(mask) >> place & 1) != 0;
  };
  using enum Subscript::Kind;
  Subscript item{range, flagged("begin_mask"), flagged("end_mask")};
  if (flagged("shrink_mask")) item.kind = index;
  if (flagged("new_axis_mask")) item.kind = new_axis;
  if (flagged("ellipsis_mask")) item.kind = ellipsis;
  return item;
}

/// Applies the subscripts of a STRIDED_SLICE in turn.
class Subscription {
 public:
  explicit Subscription(const TfliteNode& node)
      : node_(node), steps_(node.known_integers(3)), x_(node.input(0)) {
    const Shape list{std::ssize(steps_)};
    check_model(steps_.size() <= 2 * Shape::max_rank && node.input(1).shape() == list &&
                    node.input(2).shape() == list,
                "its beginnings, ends and strides must be lists of one length");
    int indexed = 0;
    for (int place = 0; place < std::ssize(steps_); ++place) {
      items_.push_back(subscript(node.settings, place));
      if (items_.back().kind <= Subscript::Kind::index) ++indexed;
    }
    unnamed_ = x_.rank() - indexed;
    check_model(unnamed_ >= 0, "it has more subscripts than {} has axes", x_.shape());
  }

  Term apply() && {
    for (int place = 0; place < std::ssize(items_); ++place) {
      switch (items_[place].kind) {
        case Subscript::Kind::range: take_range(place); break;
        case Subscript::Kind::index: take_index(place); break;
        case Subscript::Kind::new_axis: shape_.push_back(1); break;
        case Subscript::Kind::ellipsis: take_unnamed(); break;
      }
    }
    take_unnamed();
    return x_.slice(stretches_).reshape(shape_);
  }

 private:
  int axis() const { return static_cast<int>(stretches_.size()); }
  Extent extent() const { return x_.extent(axis()); }

  void take(const lower::Stretch& stretch) {
    shape_.push_back(stretch.count);
    stretches_.push_back(stretch);
  }

  void take_unnamed() {
    for (; unnamed_ > 0; --unnamed_) take({0, extent()});
  }

  void take_range(int place) {
    std::optional<Extent> begin;
    std::optional<Extent> end;
    if (!items_[place].open_begin) begin = node_.known_extents(1)[place];
    if (!items_[place].open_end) end = node_.known_extents(2)[place];
    if (end && node_.settings.flag("relative_end")) {
      end = *end + lower::python_slice(extent(), begin, {}, steps_[place]).start;
    }
    take(lower::python_slice(extent(), begin, end, steps_[place]));
  }

  /// The index may stay a run-time value, as a loop's counter does.
  void take_index(int place) {
    if (items_[place].open_begin || node_.input(1).is_known()) {
      const Extent index = items_[place].open_begin ? Extent(0) : node_.known_extents(1)[place];
      stretches_.push_back({index < 0 ? index + extent() : index, 1});
    } else {
      x_ = x_.gather(axis(), node_.input(1).slice(0, place, 1));
      stretches_.push_back({0, 1});
    }
  }

  const TfliteNode& node_;
  std::vector<int64_t> steps_;
  std::vector<Subscript> items_;
  /// The axes that no subscript names, which go to the ellipsis or else to the end.
  int unnamed_ = 0;
  Term x_;
  std::vector<lower::Stretch> stretches_;
  Extents shape_;
};

Term strided_slice(const TfliteNode& node) {
  return Subscription(node).apply();
}

// ---- Padding ----

struct Margins {
  Extents before;
  Extents after;
};

/// Reads pairs of amounts.
Margins margins_in(const TfliteNode& node, int index) {
  const ExtentList amounts = node.known_extents(index);
  check_model(
      amounts.size() % 2 == 0 && std::ranges::all_of(amounts, [](auto n) { return n >= 0; }),
      "its padding must be pairs of amounts, none of them negative");
  Margins margins;
  for (size_t i = 0; i < amounts.size(); i += 2) {
    margins.before.push_back(amounts[i]);
    margins.after.push_back(amounts[i + 1]);
  }
  return margins;
}

Term real_zero(Term like) {
  return like.scalar(like.quantization().zero_point());
}

Term pad(const TfliteNode& node) {
  const auto [before, after] = margins_in(node, 1);
  const Term x = node.input(0).relabel(node.encoding().quantization);
  const Term fill = node.has_input(2) ? node.input(2).relabel(x.quantization()) : real_zero(x);
  return x.pad(before, after, fill);
}

Term mirror_pad(const TfliteNode& node) {
  const auto [before, after] = margins_in(node, 1);
  const auto border =
      node.settings.flag("symmetric") ? lower::Border::symmetric : lower::Border::reflect;
  return lower::pad(node.input(0), before, after, border);
}

/// `move(x, fill)`, for a `move` of several passes that leaves the last axis alone. Where that axis
/// is long and no extent moves, the rows' numbers move instead, once, and the rows follow in one
/// pass.
template <class Move>
Term by_rows(Term x, Term fill, Move move) {
  constexpr int64_t shortest_row = 16;
  if (x.rank() < 2 || x.shape().moves() || x.extent(-1) < shortest_row || x.elements() == 0 ||
      x.elements() > INT32_MAX || x.quantization().per_channel()) {
    return move(x, fill);
  }
  Extents grid = x.shape();
  const Extent width = std::exchange(grid[x.rank() - 1], 1);
  Term rows = x.reshape({grid.elements(), width});
  if (fill) rows = concat({rows, fill.reshape({}).broadcast({1, width})}, 0);
  const Term numbers = lower::iota(x.builder(), DataType::int32, grid.elements()).reshape(grid);
  return rows.gather(0, move(numbers, numbers.scalar_of(grid.elements())).squeeze(-1));
}

/// Puts `gaps[axis]` copies of `fill` between neighbours along each axis.
Term spread(Term x, const Shape& gaps, Term fill) {
  check_model(gaps.rank() == x.rank(), "{} is not one amount for each axis of {}", gaps, x.shape());
  // Short rows are the slowest to move, so they go while there are fewest.
  for (int axis = gaps.rank() - 1; axis >= 0; --axis) {
    Extents shape = x.shape();
    check_model(gaps[axis] >= 0, "elements can't be spread by {}", gaps);
    if (gaps[axis] == 0 || shape[axis] == 0) continue;
    const Extents rows{shape.elements(0, axis + 1), 1, shape.elements(axis + 1, shape.rank())};
    x = x.reshape(rows).pad({0, 0, 0}, {0, gaps[axis], 0}, fill);
    shape[axis] *= checked_add(gaps[axis], 1);
    x = x.reshape(shape).slice(axis, 0, shape[axis] - gaps[axis]);
  }
  return x;
}

bool has_gaps(const Shape& gaps) {
  return std::ranges::any_of(gaps, [](int64_t gap) { return gap != 0; });
}

Term dilate(const TfliteNode& node) {
  Shape gaps(node.known_integers(1));
  for (int64_t& gap : gaps) gap = checked_add(gap, -1);
  const Term x = node.input(0);
  const Term fill = node.input(2).relabel(x.quantization());
  const auto move = [&](Term items, Term filler) { return spread(items, gaps, filler); };
  return gaps.back() == 0 && has_gaps(gaps) ? by_rows(x, fill, move) : move(x, fill);
}

Term stablehlo_pad(const TfliteNode& node) {
  const auto amounts = [&](std::string_view name) { return Shape(node.settings.integers(name)); };
  const Term fill = node.input(1).relabel({});
  const Term x = node.input(0).relabel({});
  const auto move = [&](Term items, Term filler) {
    return spread(items, amounts("between"), filler)
        .pad(amounts("before"), amounts("after"), filler);
  };
  const bool keeps_rows = amounts("between").back() == 0 && amounts("before").back() == 0 &&
                          amounts("after").back() == 0;
  return keeps_rows && has_gaps(amounts("between")) ? by_rows(x, fill, move) : move(x, fill);
}

// ---- Reordering ----

Term transpose(const TfliteNode& node) {
  Shape axes(node.known_integers(1));
  for (int64_t& axis : axes) axis = checked_axis(axis, axes.rank());
  return node.input(0).transpose(axes);
}

Term reverse(const TfliteNode& node) {
  const std::vector<int64_t> listed = node.known_integers(1);
  Term x = node.input(0);
  const Axes axes = lower::checked_axes(listed, x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axes.contains(axis)) x = x.reverse(axis);
  }
  return x;
}

Term reverse_sequence(const TfliteNode& node) {
  return lower::reverse_sequences(node.input(0), node.input(1), node.settings.integer("batch_axis"),
                                  node.settings.integer("time_axis"));
}

Term tile(const TfliteNode& node) {
  return lower::tile(node.input(0), node.known_shape(1));
}

template <auto Rearrange>
Term in_blocks(const TfliteNode& node) {
  return Rearrange(node.input(0), node.settings.integer("size"), lower::DepthOrder::block_major);
}

/// What SPACE_TO_BATCH_ND and its inverse share. One spatial axis is treated as two.
struct BatchBlocks {
  explicit BatchBlocks(const TfliteNode& node)
      : size(node.known_integers(1)), margins(margins_in(node, 2)) {
    shape = node.input(0).shape();
    flat = size.rank() == 1;
    check_model((flat || size.rank() == 2) && shape.rank() == size.rank() + 2 &&
                    margins.before.rank() == size.rank() && size[0] > 0 && size.back() > 0,
                "blocks of {} don't suit {}", size, shape);
    if (flat) {
      size.push_back(1);
      shape.insert(2, 1);
    }
    for (Extents* amounts : {&margins.before, &margins.after}) {
      *amounts = {0, (*amounts)[0], flat ? Extent(0) : (*amounts)[1], 0};
    }
  }

  bool has_margins() const {
    return margins.before[1] + margins.before[2] + margins.after[1] + margins.after[2] > 0;
  }

  Shape size;
  Margins margins;
  Extents shape;
  bool flat;
};

Term space_to_batch(const TfliteNode& node) {
  const BatchBlocks blocks(node);
  const auto move = [&](Term x, Term fill) {
    const Shape& size = blocks.size;
    x = x.pad(blocks.margins.before, blocks.margins.after, fill);
    const Extent rows = x.extent(1) / size[0];
    const Extent columns = x.extent(2) / size[1];
    const Extent channels = x.extent(3);
    x = x.reshape({x.extent(0), rows, size[0], columns, size[1], channels});
    x = x.transpose({2, 4, 0, 1, 3, 5});
    return x.reshape({x.shape().elements(0, 3), rows, columns, channels});
  };
  Term x = node.input(0).relabel(node.encoding().quantization).reshape(blocks.shape);
  x = blocks.has_margins() ? by_rows(x, real_zero(x), move) : move(x, real_zero(x));
  return blocks.flat ? x.squeeze(2) : x;
}

Term batch_to_space(const TfliteNode& node) {
  BatchBlocks blocks(node);
  const bool crops = blocks.has_margins();
  for (Extents* amounts : {&blocks.margins.before, &blocks.margins.after}) {
    for (Extent& amount : *amounts) amount = -amount;
  }
  const auto move = [&](Term x, Term /*fill*/) {
    const Shape& size = blocks.size;
    const Extents shape = x.shape();
    const Extent batch = shape[0] / size.elements();
    x = x.reshape({size[0], size[1], batch, shape[1], shape[2], shape[3]});
    x = x.transpose({2, 3, 0, 4, 1, 5});
    x = x.reshape({batch, x.shape().elements(1, 3), x.shape().elements(3, 5), shape[3]});
    return x.crop(blocks.margins.before, blocks.margins.after);
  };
  Term x = node.input(0).reshape(blocks.shape);
  x = crops ? by_rows(x, {}, move) : move(x, {});
  return blocks.flat ? x.squeeze(2) : x;
}

}  // namespace

std::vector<Rule> movement_rules() {
  using types::all;
  using types::any;
  return {
      {"BATCH_TO_SPACE_ND", 4, any, batch_to_space},
      {"CONCATENATION", 7, all, concatenation, 0, check_activation},
      {"DEPTH_TO_SPACE", 2, any, in_blocks<lower::depth_to_space>},
      {"DILATE", 1, any, dilate},
      {"MIRROR_PAD", 3, any, mirror_pad},
      {"PACK", 5, all, pack},
      {"PAD", 6, all, pad},
      {"PADV2", 6, all, pad},
      {"REVERSE_SEQUENCE", 1, any, reverse_sequence},
      {"REVERSE_V2", 4, all, reverse},
      {"SLICE", 8, all, slice},
      {"SPACE_TO_BATCH_ND", 4, any, space_to_batch},
      {"SPACE_TO_DEPTH", 2, any, in_blocks<lower::space_to_depth>},
      {"SPLIT", 5, all, split, 1},
      {"SPLIT_V", 3, all, split_v},
      {"STABLEHLO_PAD", 1, any, stablehlo_pad},
      {"STRIDED_SLICE", 8, all, strided_slice},
      {"TILE", 3, all, tile},
      {"TRANSPOSE", 9, all, transpose},
      {"UNPACK", 6, all, unpack},
  };
}

}  // namespace ulna::tflite
