#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <optional>
#include <vector>

#include "backends/cpu/rules.hpp"
#include "backends/cpu/workloads/lines.hpp"
#include "backends/cpu/workloads/map.hpp"
#include "ops/fixed_point/functions.hpp"

namespace ulna::cpu {
namespace {

/// A tensor as [outer, length, groups, members], whose second and fourth parts are normalised.
struct Grouping {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t groups = 1;
  int64_t members = 1;

  static std::optional<Grouping> of(const Shape& shape, Axes axes) {
    std::array<int64_t, 4> parts{1, 1, 1, 1};
    size_t part = 0;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] == 1) continue;
      if (axes.contains(axis) != (part % 2 == 1)) ++part;
      if (part == parts.size()) return std::nullopt;
      parts[part] *= shape[axis];
    }
    return Grouping{parts[0], parts[1], parts[2], parts[3]};
  }
  int64_t columns() const { return groups * members; }
};

/// How a scale or bias lies against the input: element `i` of that meets `i / repeats % count`.
struct Spread {
  int64_t repeats = 1;
  int64_t count = 1;

  /// Nothing if it is broadcast along an axis between two of its own.
  static std::optional<Spread> of(const Shape& parameter, const Shape& input) {
    Spread spread{input.elements(), parameter.elements()};
    int64_t after = 1;
    for (int axis = input.rank() - 1, own = parameter.rank() - 1; own >= 0; --axis, --own) {
      if (parameter[own] > 1) spread.repeats = std::min(spread.repeats, after);
      after *= input[axis];
      if (parameter[own] > 1 && after > spread.repeats * spread.count) return std::nullopt;
    }
    return spread;
  }
  int64_t at(int64_t element) const { return element / repeats % count; }
  bool operator==(const Spread&) const = default;
};

class Normalize final : public CpuWorkload {
 public:
  Normalize(const op::Normalize& op, Grouping grouping, const NodeView& node, const Target& target)
      : kernels_(target.kernels->normalization),
        options_{op.epsilon, op.centered},
        grouping_(grouping) {
    const Shape& shape = node.input_info().shape;
    threads_ = target.threads_for(static_cast<double>(shape.elements()) / 2);
    traits_ = {.kernel = "normalize", .in_place = {0}};
    if (node.input_count() > 1) {
      spread_ = Spread::of(node.input_info(1).shape, shape);
      if (spread_ != Spread::of(node.input_info(node.input_count() - 1).shape, shape)) spread_ = {};
    }
    choose_walk();
    if (walk_ == Walk::by_rows) {
      tile_groups_ = std::clamp<int64_t>(tile_columns / grouping.members, 1,
                                         ceil_div<int64_t>(grouping.groups, threads_));
      padded_columns_ = round_up(tile_groups_ * grouping.members, 16);
      reserve_shares(padded_columns_ * (sizeof(double) + 3 * sizeof(float)));
    }
    for (size_t i = 1; i < node.input_count() && !spread_; ++i) {
      const std::array pair{node.output(), node.input(i)};
      passes_.push_back(make_map_workload(
          float_mapping(*target.kernels, i == 1 ? "multiply" : "add"), pair, node, target));
      // An input that is also a parameter must outlast the first pass.
      if (node.input_info(i).shape.elements() == shape.elements()) traits_.in_place = {};
    }
  }

 private:
  /// Dense lines, a vector of neighbouring lines at a time, or all of those together.
  enum class Walk : uint8_t { along, across, by_rows };
  /// A vector of columns that are longer than this would leave the first-level cache.
  static constexpr int64_t long_column = 256;
  static constexpr int64_t tile_columns = 1024;

  /// Also forgets a spread that the kernels can't follow.
  void choose_walk() {
    const int64_t length = grouping_.length;
    const int64_t columns = grouping_.columns();
    const Spread spread = spread_.value_or(Spread{});
    bool follows = false;
    if (columns == 1) {
      walk_ = Walk::along;
      follows = spread.repeats * spread.count % length == 0;
      if (spread_ && follows) options_.segment = std::min(spread.repeats, length);
    } else if (grouping_.members == 1 && spread == Spread{columns, length}) {
      follows = true;
    } else if (grouping_.members > 1 || length > long_column) {
      walk_ = Walk::by_rows;
      follows = spread.count == 1 || spread.repeats * spread.count <= columns;
    } else {
      follows = options_.by_line = spread == Spread{1, columns};
    }
    if (!follows) spread_ = {};
  }

  /// The scale or the bias, if the kernels are to apply it.
  const float* parameter(const Operands& operands, size_t input, int64_t first = 0) const {
    const bool applies = spread_ && input < operands.inputs.size();
    return applies ? data_of<float>(operands.inputs[input]) + first : nullptr;
  }

  void compute(const Operands& operands) const override {
    if (walk_ == Walk::by_rows) {
      const int64_t tiles = ceil_div(grouping_.groups, tile_groups_);
      parallel_for(operands.context, threads_, grouping_.outer * tiles, [&](int64_t i, int worker) {
        run_tile(operands, i / tiles, i % tiles * tile_groups_, share_of(operands, worker));
      });
    } else {
      for_each_lines(
          operands, {grouping_.outer, grouping_.length, grouping_.groups}, threads_,
          [&](const kernels::Lines& lines, int64_t first) { run_lines(operands, lines, first); });
    }
    for (size_t i = 0; i < passes_.size(); ++i) {
      const std::array pair{operands.outputs[0], operands.inputs[i + 1]};
      passes_[i]->run({.inputs = pair, .outputs = operands.outputs, .context = operands.context});
    }
  }

  void run_lines(const Operands& operands, const kernels::Lines& lines, int64_t first) const {
    const auto options_from = [&](int64_t offset) {
      kernels::Normalization options = options_;
      options.scale = parameter(operands, 1, offset);
      options.bias = parameter(operands, 2, offset);
      return options;
    };
    if (walk_ == Walk::across) {
      const int64_t offset = options_.by_line ? first % grouping_.groups : 0;
      return kernels_.normalize_across(lines, options_from(offset));
    }
    if (!spread_ || spread_->count * options_.segment == lines.length)
      return kernels_.normalize_along(lines, options_from(0));
    for (int64_t line = 0; line < lines.count; ++line) {
      const int64_t offset = line * lines.length;
      kernels_.normalize_along({lines.input + offset, lines.output + offset, 1, lines.length},
                               options_from(spread_->at(first * lines.length + offset)));
    }
  }

  void run_tile(const Operands& operands, int64_t block, int64_t group, std::byte* scratch) const {
    const int64_t members = grouping_.members;
    const int64_t first = group * members;
    const int64_t offset = block * grouping_.length * grouping_.columns() + first;
    auto* sums = reinterpret_cast<double*>(scratch);
    auto* centres = reinterpret_cast<float*>(sums + padded_columns_);
    const kernels::Columns columns{
        .input = data_of<float>(operands.inputs[0]) + offset,
        .output = data_of<float>(operands.outputs[0]) + offset,
        .rows = grouping_.length,
        .stride = grouping_.columns(),
        .count = std::min(tile_groups_, grouping_.groups - group) * members,
        .centres = centres,
        .factors = centres + padded_columns_,
        .biases = centres + 2 * padded_columns_,
        .sums = sums};
    // Gives each column the mean over its group.
    const auto average = [&](bool squares, float* means) {
      std::fill_n(sums, padded_columns_, 0);
      kernels_.sum_columns(columns, squares);
      for (int64_t i = 0; i < columns.count; i += members) {
        const double sum = std::accumulate(sums + i, sums + i + members, 0.0);
        std::fill_n(means + i, members, sum / static_cast<double>(columns.rows * members));
      }
    };
    std::fill_n(centres, 3 * padded_columns_, 0);
    if (options_.centered) average(false, centres);
    average(true, columns.factors);
    const float* scale = parameter(operands, 1);
    const float* bias = parameter(operands, 2);
    for (int64_t i = 0; i < columns.count; ++i) {
      const int64_t place = spread_ ? spread_->at(first + i) : 0;
      columns.factors[i] =
          (scale ? scale[place] : 1) / std::sqrt(columns.factors[i] + options_.epsilon);
      if (bias) columns.biases[i] = bias[place];
    }
    kernels_.scale_columns(columns);
  }

  const kernels::NormalizationKernels& kernels_;
  kernels::Normalization options_;
  Grouping grouping_;
  Walk walk_ = Walk::across;
  int64_t tile_groups_ = 0;
  int64_t padded_columns_ = 0;
  /// Set if the kernels apply the scale and the bias. Otherwise the passes do.
  std::optional<Spread> spread_;
  std::vector<WorkloadPointer> passes_;
};

/// Gives int32, as LiteRT's arithmetic has it.
class QuantizedL2Normalize final : public CpuWorkload {
 public:
  QuantizedL2Normalize(const op::QuantizedL2Normalize& /*op*/, const NodeView& node,
                       const Target& target)
      : encoding_(byte_encoding(node.input_info())),
        depth_(node.input_info().shape.back()),
        lines_(node.input_info().shape.elements() / depth_) {
    threads_ = target.threads_for(4 * static_cast<double>(lines_ * depth_));
    traits_.kernel = "normalize";
  }

 private:
  void compute(const Operands& operands) const override {
    parallel_ranges(operands.context, threads_, lines_, 1, [&](int64_t first, int64_t count, int) {
      for (int64_t line = first; line < first + count; ++line) {
        run_line(data_of<uint8_t>(operands.inputs[0]) + line * depth_,
                 data_of<int32_t>(operands.outputs[0]) + line * depth_);
      }
    });
  }

  void run_line(const uint8_t* from, int32_t* to) const {
    const auto centered = [from, encoding = encoding_](int64_t i) {
      return (from[i] ^ encoding.flip) - encoding.zero_point;
    };
    // For uint8, LiteRT adds the 7 fraction bits before it multiplies.
    const int early_bits = encoding_.flip == 0 ? 7 : 0;
    int64_t squares = 0;
    for (int64_t i = 0; i < depth_; ++i) squares += int64_t{centered(i)} * centered(i);
    auto inverse = fixed_point::reciprocal_sqrt(fixed_point::saturate(squares));
    inverse.exponent += 7 - early_bits;
    for (int64_t i = 0; i < depth_; ++i)
      to[i] = fixed_point::rescale(centered(i) << early_bits, inverse);
  }

  kernels::ByteEncoding encoding_;
  int64_t depth_;
  int64_t lines_;
};

WorkloadPointer make(const op::Normalize& op, const NodeView& node, const Target& target) {
  const std::optional<Grouping> grouping = Grouping::of(node.input_info().shape, op.axes);
  if (!grouping || node.input_info().type != DataType::float32) return make_plain(node);
  return std::make_unique<Normalize>(op, *grouping, node, target);
}

}  // namespace

Rules normalization_rules() {
  return {rule_for<op::Normalize>(make),
          rule_for<op::QuantizedL2Normalize>(construct<QuantizedL2Normalize>)};
}

}  // namespace ulna::cpu
