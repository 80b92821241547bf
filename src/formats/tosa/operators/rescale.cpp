#include <algorithm>
#include <array>
#include <numeric>

#include "base/data_type.hpp"
#include "base/enum_names.hpp"
#include "base/fail.hpp"
#include "formats/common/accumulator.hpp"
#include "formats/tosa/operators/operators.hpp"

// A quantised network in TOSA is mostly rescales, between int8 and int32. Each is joined to what
// comes before it, so that the int32 tensors are never stored. What it replaces is left for dead.

namespace ulna::tosa {
namespace {

constexpr int byte_values = 256;

void apply(const Rescaling& rescaling, std::span<int64_t> values, int64_t first) {
  const auto lowest = static_cast<int64_t>(lowest_value(rescaling.type));
  const auto highest = static_cast<int64_t>(highest_value(rescaling.type));
  size_t channel = first % rescaling.scales.size();
  for (int64_t& value : values) {
    const Scale& scale = rescaling.scales[channel];
    const int64_t centered = value - rescaling.input_zero;
    check_within(centered, scale.domain(), "input, less its zero point,");
    const int64_t scaled = scale(centered);
    value = std::clamp(scaled + rescaling.output_zero, lowest, highest);
    if (++channel == rescaling.scales.size()) channel = 0;
  }
}

/// Whether a rescale with one scale may be applied to all of `range`, and so made a table.
bool takes(const Rescaling& rescaling, const Range& range) {
  const int64_t zero = rescaling.input_zero;
  return rescaling.scales.front().domain().contains(Range{range.least - zero, range.most - zero});
}

ValueId add_host_code(Builder& b, std::string name, ValueIds inputs, DataType type,
                      op::Custom::Function function) {
  const TensorInfo result{type, b.shape(inputs[0])};
  return b.on_host(std::move(name), std::move(inputs), {result}, std::move(function)).front();
}

/// New nodes stand for `earlier` as well as for the operator in hand.
void take_over(const Call& call, const Node& earlier) {
  Sources sources = earlier.sources;
  if (std::ranges::count(sources, call.source) == 0) sources.push_back(call.source);
  call.b.set_sources(std::move(sources));
}

/// A value as a function of an 8-bit tensor.
struct ByteFunction {
  ValueId argument;
  /// From the argument's lowest value up.
  std::vector<int64_t> table;
  bool is_signed;

  int64_t at_bits(int bits) const { return table[is_signed ? bits ^ 0x80 : bits]; }
  Range range() const { return {std::ranges::min(table), std::ranges::max(table)}; }
};

std::optional<ByteFunction> as_byte_function(const Builder& b, ValueId x) {
  const Node* node = b.producer(x);
  if (node && node->as<op::Lookup>() && is_8_bit(b.type(node->inputs[0]))) {
    return ByteFunction{node->inputs[0], b.read_integers(node->inputs[1]),
                        b.type(node->inputs[0]) == DataType::int8};
  }
  const bool widened = node && node->as<op::Cast>() && is_8_bit(b.type(node->inputs[0]));
  if (widened) x = node->inputs[0];
  if (!is_8_bit(b.type(x))) return std::nullopt;
  ByteFunction identity{x, std::vector<int64_t>(byte_values), b.type(x) == DataType::int8};
  std::iota(identity.table.begin(), identity.table.end(),
            static_cast<int64_t>(lowest_value(b.type(x))));
  return identity;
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
bool takes_all_sums(Builder& b, const Node& conv, const Rescaling& rescaling) {
  const auto takes_any = [](const Scale& scale) { return scale.domain().contains(int32_range); };
  if (std::ranges::all_of(rescaling.scales, takes_any)) return true;
  if (!b.is_constant(conv.inputs[2])) return false;
  lower::Accumulator accumulator(b, conv.op, conv.inputs[0], conv.inputs[1]);
  const std::vector<int64_t> biases = b.read_integers(conv.inputs[2]);
  for (int64_t channel = 0; channel < accumulator.channels(); ++channel) {
    const auto limit = static_cast<int64_t>(accumulator.limit(channel));
    const Range sums{biases[channel] - limit, biases[channel] + limit};
    if (!rescaling.scales[channel % rescaling.scales.size()].domain().contains(sums)) return false;
  }
  return true;
}

std::optional<ValueId> join_convolution(const Call& call, ValueId x, const Rescaling& rescaling) {
  Builder& b = call.b;
  const Node* node = b.producer(x);
  if (!node || !node->as<op::Conv>() || b.type(x) != DataType::int32 ||
      rescaling.type != DataType::int8 || !takes_all_sums(b, *node, rescaling)) {
    return std::nullopt;
  }
  const int64_t filters = b.shape(x).back();
  std::vector<int64_t> rows;
  for (const Scale& given : rescaling.scales) {
    const Scale scale = normalized(given);
    rows.insert(rows.end(), {scale.multiplier, scale.shift, scale.twice ? 2 : 1});
  }
  const ValueId stated = b.integers({DataType::int32, {std::ssize(rescaling.scales), 3}}, rows);
  ValueIds inputs = node->inputs;
  inputs.push_back(b.broadcast(stated, {filters, 3}));
  take_over(call, *node);
  const Quantization label(1, static_cast<int32_t>(rescaling.output_zero));
  return b.add(node->op, std::move(inputs), Encoding{DataType::int8, label});
}

/// The result for every pair of bytes, indexed by their bits.
Buffer pair_table(BinaryKind kind, const ByteFunction& first, const ByteFunction& second,
                  const Rescaling& rescaling) {
  const auto fill = [&](const Context& /*context*/, std::span<std::byte> memory) {
    for (int bits = 0; bits < byte_values; ++bits) {
      const int64_t x = first.at_bits(bits);
      std::array<int64_t, byte_values> row{};
      for (int other = 0; other < byte_values; ++other) {
        const int64_t y = second.at_bits(other);
        const int64_t sum = kind == BinaryKind::add ? x + y : x - y;
        row[other] = static_cast<int32_t>(kind == BinaryKind::multiply ? x * y : sum);
      }
      apply(rescaling, row, 0);
      store_elements(rescaling.type, std::span<const int64_t>(row), &memory[bits * row.size()]);
    }
  };
  return Constant::derived(Key::unique(), size_t{byte_values} * byte_values, fill).get(Context());
}

/// A rescaled sum, difference or product of two functions of bytes is one table.
std::optional<ValueId> join_pair(const Call& call, ValueId x, const Rescaling& rescaling) {
  constexpr int64_t fewest_worth_a_table = 1024;
  Builder& b = call.b;
  const Node* node = b.producer(x);
  const op::Binary* binary = node ? node->as<op::Binary>() : nullptr;
  if (!binary || binary->kind > BinaryKind::multiply || b.type(x) != DataType::int32 ||
      rescaling.type != DataType::int8 || b.shape(node->inputs[0]) != b.shape(node->inputs[1]) ||
      b.shape(x).elements() < fewest_worth_a_table) {
    return std::nullopt;
  }
  const std::optional<ByteFunction> first = as_byte_function(b, node->inputs[0]);
  const std::optional<ByteFunction> second = as_byte_function(b, node->inputs[1]);
  if (!first || !second ||
      !takes(rescaling, range_of(binary->kind, first->range(), second->range()))) {
    return std::nullopt;
  }

  const auto look_up = [table = pair_table(binary->kind, *first, *second, rescaling)](
                           const Context& /*context*/, std::span<const Tensor> in,
                           std::span<const Tensor> out) {
    const std::byte* entries = table.bytes.data();
    const auto* rows = reinterpret_cast<const uint8_t*>(in[0].bytes().data());
    const auto* columns = reinterpret_cast<const uint8_t*>(in[1].bytes().data());
    for (std::byte& result : out[0].mutable_bytes())
      result = entries[*rows++ * byte_values + *columns++];
  };
  take_over(call, *node);
  return add_host_code(b, text("{}+rescale", name_of(binary->kind)),
                       {first->argument, second->argument}, DataType::int8, look_up);
}

int64_t zero_point_of(const Call& call, int index, bool is_unsigned) {
  if (!is_unsigned) return call.zero_point(index);
  const int64_t stored = call.integers(index, 1).front();
  if (call.type(index) == DataType::int8) return stored & 0xFF;
  check_model(stored == 0 || stored == INT16_MIN, "uint16 can't have zero point {}",
              stored & 0xFFFF);
  return stored & 0xFFFF;
}

std::vector<Scale> scales_of(const Call& call) {
  const Attributes& attributes = call.attributes();
  const bool twice = attributes.rounding == RoundingMode::double_round;
  check_model(twice || attributes.rounding == RoundingMode::single_round,
              "its rounding mode is unknown");
  check_model(attributes.scale32 || !twice, "DOUBLE_ROUND needs 32-bit multipliers");
  check_model(!attributes.scale32 || call.operand(0).type != Type::int48,
              "int48 needs 16-bit multipliers");
  const Shape& shape = call.operand(0).shape;
  check_model(!attributes.per_channel || shape.rank() > 0, "a scalar has no channels");

  const int64_t count = attributes.per_channel ? shape.back() : 1;
  const std::vector<int64_t> multipliers = call.integers(1, count);
  const std::vector<int64_t> shifts = call.integers(2, count);
  std::vector<Scale> scales(count);
  for (int64_t i = 0; i < count; ++i) {
    check_model(multipliers[i] >= 0, "multiplier {} is negative", multipliers[i]);
    check_model(shifts[i] >= 2 && shifts[i] <= 62, "shift {} should be from 2 to 62", shifts[i]);
    scales[i] = {multipliers[i], static_cast<int>(shifts[i]), twice, attributes.scale32};
  }
  return scales;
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

ValueId map_integers(Builder& b, std::string name, ValueId x, DataType type, IntegerMap map) {
  const auto run = [map = std::move(map)](const Context& /*context*/, std::span<const Tensor> in,
                                          std::span<const Tensor> out) {
    std::array<int64_t, 512> chunk;
    for (size_t first = 0; first < in[0].size(); first += chunk.size()) {
      const std::span values(chunk.data(), std::min(chunk.size(), in[0].size() - first));
      load_elements(in[0].type(), &in[0].bytes()[first * size_of(in[0].type())], values);
      map(values, static_cast<int64_t>(first));
      store_elements(out[0].type(), std::span<const int64_t>(values),
                     &out[0].mutable_bytes()[first * size_of(out[0].type())]);
    }
  };
  if (!b.is_constant(x)) return add_host_code(b, std::move(name), {x}, type, run);
  // The builder doesn't fold host code.
  const Tensor result(type, b.shape(x));
  run(b.context(), std::array{b.read(x)}, std::array{result});
  return b.constant(result);
}

ValueId rescale(const Call& call, ValueId x, Rescaling rescaling) {
  Builder& b = call.b;
  if (const std::optional<ValueId> joined = join_convolution(call, x, rescaling)) return *joined;
  if (rescaling.scales.size() == 1) {
    if (const std::optional<ValueId> joined = join_pair(call, x, rescaling)) return *joined;
    std::optional<ByteFunction> function = as_byte_function(b, x);
    if (function && takes(rescaling, function->range())) {
      apply(rescaling, function->table, 0);
      const ValueId table = b.integers({rescaling.type, {byte_values}}, function->table);
      return b.add(op::Lookup{}, {function->argument, table});
    }
  }
  const DataType type = rescaling.type;
  return map_integers(
      b, "rescale", x, type,
      [all = std::move(rescaling)](auto values, int64_t first) { apply(all, values, first); });
}

ValueId lower_rescale(const Call& call) {
  const bool from_unsigned = call.attributes().input_unsigned;
  const bool to_unsigned = call.attributes().output_unsigned;
  check_model(!from_unsigned || !to_unsigned, "its input and output can't both be unsigned");
  const bool narrow = size_of(call.type()) <= 2 && size_of(call.result_type()) <= 2;
  check_model(narrow || (!from_unsigned && !to_unsigned),
              "unsigned values need 8 or 16 bits on both sides");
  const ValueId x = call.stored(0, from_unsigned ? unsigned_type(call.type()) : call.type());
  return rescale(
      call, x,
      {scales_of(call), zero_point_of(call, 3, from_unsigned), zero_point_of(call, 4, to_unsigned),
       to_unsigned ? unsigned_type(call.result_type()) : call.result_type()});
}

}  // namespace ulna::tosa
