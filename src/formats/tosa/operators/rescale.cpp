#include <algorithm>
#include <iterator>
#include <optional>

#include "base/fail.hpp"
#include "formats/common/accumulator.hpp"
#include "formats/common/indices.hpp"
#include "formats/tosa/operators/operators.hpp"

// A quantised network in TOSA is mostly rescales, between int8 and int32. Each is joined to what
// comes before it, so that the int32 tensors are never stored. What it replaces is left for dead.

namespace ulna::tosa {
namespace {

constexpr int byte_values = 256;

Term apply_rescaling(const Rescaling& rescaling, Term x) {
  std::vector<int64_t> rows;
  for (const Scale& scale : rescaling.scales)
    std::ranges::copy(scale.row(), std::back_inserter(rows));
  const Term stated = x.integers({DataType::int64, {std::ssize(rescaling.scales), 4}}, rows);
  const op::StatedRescale rescale{rescaling.input_zero, rescaling.output_zero, rescaling.twice,
                                  /*strict=*/true};
  return x.apply(rescale, {stated}, Encoding{rescaling.type});
}

/// Whether a rescale with one scale may be applied to all of `range`, and so made a table.
bool takes(const Rescaling& rescaling, const Range& range) {
  const int64_t zero = rescaling.input_zero;
  return rescaling.scales.front().domain().contains(Range{range.least - zero, range.most - zero});
}

/// New nodes stand for `earlier` as well as for the operator in hand.
void take_over(const TosaNode& node, const Node& earlier) {
  Sources sources = earlier.sources;
  if (std::ranges::count(sources, node.source) == 0) sources.push_back(node.source);
  node.values.front().builder().set_sources(std::move(sources));
}

/// A value as a function of an 8-bit tensor.
struct ByteFunction {
  Term argument;
  /// In int32, from the argument's lowest value up.
  Term table;

  /// In the order of the argument's bits.
  Term by_bits() const {
    if (argument.type() == DataType::uint8) return table;
    return table.reshape({2, -1}).reverse(0).flatten();
  }
};

std::optional<ByteFunction> as_byte_function(Term x) {
  const Node* producer = x.producer();
  const bool maps = producer && (producer->as<op::Lookup>() || producer->as<op::Cast>());
  if (maps && is_8_bit(x.with(producer->inputs[0]).type())) {
    x = x.with(producer->inputs[0]);
    if (producer->as<op::Lookup>())
      return ByteFunction{x, x.with(producer->inputs[1]).cast(DataType::int32)};
  }
  if (!is_8_bit(x.type())) return std::nullopt;
  const Term steps = lower::iota(x.builder(), DataType::int32, byte_values);
  return ByteFunction{x, steps + lowest_value(x.type())};
}

/// The same function, with a multiplier large enough that any input which the kernels saturate
/// before multiplying would saturate the result anyway.
Scale normalized(Scale scale) {
  while (scale.shift < 31 && scale.multiplier < int64_t{1} << 30) {
    scale.multiplier *= 2;
    ++scale.shift;
  }
  return scale;
}

/// Whether every sum that a convolution can give is in the domain of its scale.
bool takes_all_sums(Term sums, const Node& conv, const Rescaling& rescaling) {
  const auto takes_any = [](const Scale& scale) { return scale.domain().contains(int32_range); };
  if (std::ranges::all_of(rescaling.scales, takes_any)) return true;
  const Term bias = sums.with(conv.inputs[2]);
  if (!bias.is_constant()) return false;
  lower::Accumulator accumulator(conv.op, sums.with(conv.inputs[0]), sums.with(conv.inputs[1]));
  const std::vector<int64_t> biases = bias.read_integers();
  for (int64_t channel = 0; channel < accumulator.channels(); ++channel) {
    const auto limit = static_cast<int64_t>(accumulator.limit(channel));
    const Range range{biases[channel] - limit, biases[channel] + limit};
    if (!rescaling.scales[channel % rescaling.scales.size()].domain().contains(range)) return false;
  }
  return true;
}

/// Empty unless a convolution gives `x`, and can take the rescale on.
Term join_convolution(const TosaNode& node, Term x, const Rescaling& rescaling) {
  const Node* conv = x.producer();
  if (!conv || !conv->as<op::Conv>() || x.type() != DataType::int32 ||
      rescaling.type != DataType::int8 || !takes_all_sums(x, *conv, rescaling))
    return {};
  std::vector<int64_t> rows;
  for (const Scale& given : rescaling.scales) {
    const Scale scale = normalized(given);
    rows.insert(rows.end(), {scale.multiplier, scale.shift, rescaling.twice ? 2 : 1});
  }
  const Term stated = x.integers({DataType::int32, {std::ssize(rescaling.scales), 3}}, rows);
  const auto input = [&](int index) { return x.with(conv->inputs[index]); };
  take_over(node, *conv);
  return input(0).apply(conv->op, {input(1), input(2), stated.broadcast({x.extent(-1), 3})},
                        Encoding{DataType::int8, {1, rescaling.output_zero}});
}

/// A rescaled sum, difference or product of two functions of bytes is one table. Empty for others.
Term join_pair(const TosaNode& node, Term x, const Rescaling& rescaling) {
  constexpr int64_t fewest_worth_a_table = 1024;
  const Node* producer = x.producer();
  const op::Binary* binary = producer ? producer->as<op::Binary>() : nullptr;
  if (!binary || binary->kind > BinaryKind::multiply || x.type() != DataType::int32 ||
      rescaling.type != DataType::int8 || x.elements() < fewest_worth_a_table)
    return {};
  const std::optional<ByteFunction> a = as_byte_function(x.with(producer->inputs[0]));
  const std::optional<ByteFunction> b = as_byte_function(x.with(producer->inputs[1]));
  if (!a || !b || a->argument.shape() != b->argument.shape() ||
      !takes(rescaling, range_of(binary->kind, range_of(a->table), range_of(b->table))))
    return {};
  const Term results = a->by_bits().unsqueeze(1).apply(binary->kind, b->by_bits());
  take_over(node, *producer);
  return a->argument.apply(op::LookupPair{}, {b->argument, apply_rescaling(rescaling, results)});
}

int32_t zero_point_of(const TosaNode& node, int index, bool is_unsigned) {
  if (!is_unsigned) return node.zero_point(index);
  const auto stored = static_cast<int32_t>(node.integers(index, 1).front());
  if (node.type(index) == DataType::int8) return stored & 0xFF;
  check_model(stored == 0 || stored == INT16_MIN, "uint16 can't have zero point {}",
              stored & 0xFFFF);
  return stored & 0xFFFF;
}

std::vector<Scale> scales_of(const TosaNode& node) {
  const Attributes& attributes = node.attributes();
  const bool twice = attributes.rounding == RoundingMode::double_round;
  check_model(twice || attributes.rounding == RoundingMode::single_round,
              "its rounding mode is unknown");
  check_model(attributes.scale32 || !twice, "DOUBLE_ROUND needs 32-bit multipliers");
  check_model(!attributes.scale32 || node.operand(0).type != Type::int48,
              "int48 needs 16-bit multipliers");
  const Shape& shape = node.operand(0).shape;
  check_model(!attributes.per_channel || shape.rank() > 0, "a scalar has no channels");

  const int64_t count = attributes.per_channel ? shape.back() : 1;
  const std::vector<int64_t> multipliers = node.integers(1, count);
  const std::vector<int64_t> shifts = node.integers(2, count);
  std::vector<Scale> scales(count);
  for (int64_t i = 0; i < count; ++i) {
    check_model(multipliers[i] >= 0, "multiplier {} is negative", multipliers[i]);
    check_model(shifts[i] >= 2 && shifts[i] <= 62, "shift {} should be from 2 to 62", shifts[i]);
    scales[i] = {multipliers[i], static_cast<int>(shifts[i]), attributes.scale32};
  }
  return scales;
}

Term lower_rescale(const TosaNode& node) {
  const bool from_unsigned = node.attributes().input_unsigned;
  const bool to_unsigned = node.attributes().output_unsigned;
  check_model(!from_unsigned || !to_unsigned, "its input and output can't both be unsigned");
  const bool narrow = size_of(node.type()) <= 2 && size_of(node.result_type()) <= 2;
  check_model(narrow || (!from_unsigned && !to_unsigned),
              "unsigned values need 8 or 16 bits on both sides");
  const Term x = node.stored(0, from_unsigned ? unsigned_type(node.type()) : node.type());
  return rescale(
      node, x,
      {scales_of(node), zero_point_of(node, 3, from_unsigned), zero_point_of(node, 4, to_unsigned),
       to_unsigned ? unsigned_type(node.result_type()) : node.result_type(),
       node.attributes().rounding == RoundingMode::double_round});
}

}  // namespace

Range Scale::domain() const {
  const int64_t half = int64_t{1} << (shift - 1);
  if (scale32) return {-half, half - 1};
  // The result must fit an int32, as it does for any 48-bit input from this shift on.
  constexpr int safe_shift = 31;
  if (multiplier == 0 || shift >= safe_shift) return int48_range;
  const int64_t end = int64_t{1} << (31 + shift);
  return {std::max(-((end + half) / multiplier), int48_range.least),
          std::min((end - half - 1) / multiplier, int48_range.most)};
}

Term rescale(const TosaNode& node, Term x, const Rescaling& rescaling) {
  if (const Term joined = join_convolution(node, x, rescaling)) return joined;
  if (rescaling.scales.size() == 1) {
    if (const Term joined = join_pair(node, x, rescaling)) return joined;
    const std::optional<ByteFunction> function = as_byte_function(x);
    if (function && takes(rescaling, range_of(function->table))) {
      return function->argument.apply(op::Lookup{}, {apply_rescaling(rescaling, function->table)});
    }
  }
  return checked_early(apply_rescaling(rescaling, x));
}

std::vector<Rule> rescale_rules() {
  constexpr std::string_view rescales =
      "int8 int8>int16 int8>int32 int16>int8 int16 int16>int32 "
      "int32>int8 int32>int16 int32 int48>int8 int48>int16 int48>int32";
  return {
      {Code::rescale, "Mfcmr", rescales, lower_rescale},
  };
}

}  // namespace ulna::tosa
