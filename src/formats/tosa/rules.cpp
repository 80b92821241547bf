#include "formats/tosa/rules.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "formats/tosa/operators/operators.hpp"

namespace ulna::tosa {
namespace {

struct Rule {
  std::string_view name;
  /// A letter for each input, in lower case if it must be a constant. Its type is the Main type,
  /// the Result's, that of Weights or a scaling Factor, Boolean, an Index, a Count of bits or a
  /// Shape. A `+` stands for any number of the main type.
  std::string_view operands{};
  /// Each is the main type, followed by the result's if that differs.
  std::string_view types{};
  Term (*lower)(const TosaNode&) = nullptr;
  /// Set for an operator that is in neither profile.
  std::string_view extension{};
};

constexpr std::string_view floats = "float16 float32";
constexpr std::string_view integers = "int8 int16 int32";
constexpr std::string_view wide = "int32 float16 float32";
constexpr std::string_view activations = "int8 int16 float16 float32";
constexpr std::string_view numbers = "int8 int16 int32 float16 float32";
constexpr std::string_view movable = "bool int8 int16 int32 float16 float32";
constexpr std::string_view storable = "bool int8 int16 int32 int48 float16 float32";
constexpr std::string_view sums = "int8>int32 int16>int48 float16 float32";
constexpr std::string_view comparable = "int32>bool float16>bool float32>bool";
constexpr std::string_view casts =
    "bool>int8 bool>int16 bool>int32 "
    "int8>bool int8>int16 int8>int32 int8>float16 int8>float32 "
    "int16>bool int16>int8 int16>int32 int16>float16 int16>float32 "
    "int32>bool int32>int8 int32>int16 int32>float16 int32>float32 "
    "float16>int8 float16>int16 float16>int32 float16>float32 "
    "float32>int8 float32>int16 float32>int32 float32>float16";
constexpr std::string_view rescales =
    "int8 int8>int16 int8>int32 int16>int8 int16 int16>int32 "
    "int32>int8 int32>int16 int32 int48>int8 int48>int16 int48>int32";

template <UnaryKind Kind>
Term unary(const TosaNode& node) {
  return node.input(0).apply(Kind);
}

template <BinaryKind Kind>
Term binary(const TosaNode& node) {
  const auto [x, y] = node.pair();
  return x.apply(Kind, y);
}

template <BinaryKind Kind>
Term swapped(const TosaNode& node) {
  const auto [x, y] = node.pair();
  return y.apply(Kind, x);
}

template <BinaryKind Kind>
Term arithmetic(const TosaNode& node) {
  return lower_arithmetic(node, Kind);
}

template <ReduceKind Kind>
Term reduce(const TosaNode& node) {
  return lower_reduction(node, Kind);
}

Term identity(const TosaNode& node) {
  return node.input(0);
}

/// In the order of `Code`.
constexpr auto rules = std::to_array<Rule>({
    {"ARGMAX", "M", "int8>int32 int16>int32 float16>int32 float32>int32", lower_argmax},
    {"AVG_POOL2D", "Mmm", activations, lower_average_pool},
    {"CONV2D", "MWRmw", sums, lower_conv},
    {"CONV3D", "MWRmw", sums, lower_conv},
    {"DEPTHWISE_CONV2D", "MWRmw", sums, lower_conv},
    {.name = "FFT2D", .extension = "EXT-FFT"},
    {"MATMUL", "MMmm", "int8>int32 int16>int48 float16 float16>float32 float32", lower_matmul},
    {"MAX_POOL2D", "M", activations, lower_max_pool},
    {.name = "RFFT2D", .extension = "EXT-FFT"},
    {"TRANSPOSE_CONV2D", "MWRmw", sums, lower_transposed_conv},
    {"CLAMP", "M", activations, lower_clamp},
    {"ERF", "M", floats, unary<UnaryKind::erf>},
    {"SIGMOID", "M", floats, unary<UnaryKind::sigmoid>},
    {"TANH", "M", floats, unary<UnaryKind::tanh>},
    {"ADD", "MM", wide, arithmetic<BinaryKind::add>},
    {"ARITHMETIC_RIGHT_SHIFT", "MM", integers, lower_arithmetic_shift},
    {"BITWISE_AND", "MM", integers, binary<BinaryKind::bitwise_and>},
    {"BITWISE_OR", "MM", integers, binary<BinaryKind::bitwise_or>},
    {"BITWISE_XOR", "MM", integers, binary<BinaryKind::bitwise_xor>},
    {"INTDIV", "MM", "int32", arithmetic<BinaryKind::divide>},
    {"LOGICAL_AND", "MM", "bool", binary<BinaryKind::bitwise_and>},
    {"LOGICAL_LEFT_SHIFT", "MM", integers, lower_left_shift},
    {"LOGICAL_RIGHT_SHIFT", "MM", integers, lower_logical_shift},
    {"LOGICAL_OR", "MM", "bool", binary<BinaryKind::bitwise_or>},
    {"LOGICAL_XOR", "MM", "bool", binary<BinaryKind::bitwise_xor>},
    {"MAXIMUM", "MM", wide, lower_extremum},
    {"MINIMUM", "MM", wide, lower_extremum},
    {"MUL", "MMc", "int8>int32 int16>int32 int32 float16 float32", lower_multiply},
    {"POW", "MM", floats, binary<BinaryKind::power>},
    {"SUB", "MM", wide, arithmetic<BinaryKind::subtract>},
    {"TABLE", "Mm", "int8 int16>int32", lower_table},
    {"ABS", "M", wide, lower_abs},
    {"BITWISE_NOT", "M", integers, unary<UnaryKind::bitwise_not>},
    {"CEIL", "M", floats, unary<UnaryKind::ceil>},
    {"CLZ", "M", "int32", lower_leading_zeros},
    {"COS", "M", floats, unary<UnaryKind::cos>},
    {"EXP", "M", floats, unary<UnaryKind::exp>},
    {"FLOOR", "M", floats, unary<UnaryKind::floor>},
    {"LOG", "M", floats, unary<UnaryKind::log>},
    {"LOGICAL_NOT", "M", "bool", unary<UnaryKind::bitwise_not>},
    {"NEGATE", "Mmm", numbers, lower_negate},
    {"RECIPROCAL", "M", floats, unary<UnaryKind::reciprocal>},
    {"RSQRT", "M", floats, unary<UnaryKind::rsqrt>},
    {"SIN", "M", floats, unary<UnaryKind::sin>},
    {"SELECT", "BMM", movable, lower_select},
    {"EQUAL", "MM", comparable, binary<BinaryKind::equal>},
    {"GREATER", "MM", comparable, swapped<BinaryKind::less>},
    {"GREATER_EQUAL", "MM", comparable, swapped<BinaryKind::less_equal>},
    {"REDUCE_ALL", "M", "bool", reduce<ReduceKind::minimum>},
    {"REDUCE_ANY", "M", "bool", reduce<ReduceKind::maximum>},
    {"REDUCE_MAX", "M", numbers, reduce<ReduceKind::maximum>},
    {"REDUCE_MIN", "M", numbers, reduce<ReduceKind::minimum>},
    {"REDUCE_PRODUCT", "M", floats, reduce<ReduceKind::product>},
    {"REDUCE_SUM", "M", wide, reduce<ReduceKind::sum>},
    {"CONCAT", "+", movable, lower_concat},
    {"PAD", "Msm", movable, lower_pad},
    {"RESHAPE", "Ms", movable, lower_reshape},
    {"REVERSE", "M", movable, lower_reverse},
    {"SLICE", "Mss", movable, lower_slice},
    {"TILE", "Ms", movable, lower_tile},
    {"TRANSPOSE", "M", movable, lower_transpose},
    {"GATHER", "MI", numbers, lower_gather},
    {"SCATTER", "MIM", numbers, lower_scatter},
    {"RESIZE", "Msss", "int8 int8>int32 int16 int16>int48 float16 float32", lower_resize},
    {"CAST", "M", casts, lower_cast},
    {"RESCALE", "Mfcmr", rescales, lower_rescale},
    {"CONST", "", storable},
    {"IDENTITY", "M", storable, identity},
    {"CUSTOM"},
    {.name = "COND_IF", .extension = "EXT-CONTROLFLOW"},
    {.name = "WHILE_LOOP", .extension = "EXT-CONTROLFLOW"},
    {.name = "VARIABLE", .extension = "EXT-VARIABLE"},
    {.name = "VARIABLE_WRITE", .extension = "EXT-VARIABLE"},
    {.name = "VARIABLE_READ", .extension = "EXT-VARIABLE"},
    {"CONST_SHAPE", "", "shape"},
});
static_assert(rules.size() == static_cast<size_t>(Code::const_shape));

const Rule* find_rule(Code code) {
  const size_t index = static_cast<size_t>(code) - 1;
  return index < rules.size() ? &rules[index] : nullptr;
}

Type operand_type(char letter, Type main, Type result, const Attributes& attributes) {
  switch (std::toupper(letter)) {
    case 'R': return result;
    case 'W': return is_float(storage_of(main)) ? main : Type::int8;
    case 'F': return attributes.scale32 ? Type::int32 : Type::int16;
    case 'B': return Type::boolean;
    case 'I': return Type::int32;
    case 'C': return Type::int8;
    case 'S': return Type::shape;
    default: return main;
  }
}

void check_types(const Block& block, const Operator& op, const Rule& rule) {
  const std::string letters = rule.operands == "+"
                                  ? std::string(std::max<size_t>(op.inputs.size(), 1), 'M')
                                  : std::string(rule.operands);
  check_model(op.inputs.size() == letters.size() && op.outputs.size() == 1,
              "has {} inputs and {} outputs, but takes {} and 1", op.inputs.size(),
              op.outputs.size(), letters.size());
  const Type result = block.tensors[op.outputs[0]].type;
  const Type main = letters.empty() ? result : block.tensors[op.inputs[letters.find('M')]].type;
  const std::string types = main == result ? text(" {} ", main) : text(" {}>{} ", main, result);
  check_model(text(" {} ", rule.types).find(types) != std::string::npos,
              "TOSA has no form of it from {} to {}", main, result);
  for (size_t i = 0; i < letters.size(); ++i) {
    const Type wanted = operand_type(letters[i], main, result, op.attributes);
    const Type given = block.tensors[op.inputs[i]].type;
    check_model(given == wanted, "input {} is {}, and should be {}", i, given, wanted);
  }
}

}  // namespace

std::string name_of(Code code) {
  const Rule* rule = find_rule(code);
  return rule ? std::string(rule->name) : text("operator {}", static_cast<uint32_t>(code));
}

std::string describe(const Block& block, const Operator& op) {
  if (op.outputs.empty()) return name_of(op.code);
  return text("{} {}", name_of(op.code), quote(block.tensors[op.outputs[0]].name));
}

std::string objection_to(const Block& block, const Operator& op) {
  const Rule* rule = find_rule(op.code);
  if (!rule) return "is not in TOSA 1.0";
  if (!rule->extension.empty()) return text("needs the extension {}", rule->extension);
  if (op.attributes.rounding == RoundingMode::inexact_round) {
    return "needs the extension EXT-INEXACTROUND";
  }
  if (op.inputs.size() != rule->operands.size()) return {};
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    if (std::islower(rule->operands[i]) != 0 && !block.tensors[op.inputs[i]].data) {
      return text("needs the extension EXT-DYNAMIC, because input {} is not a constant", i);
    }
  }
  return {};
}

void verify(const Block& block, const Operator& op) {
  check_types(block, op, *find_rule(op.code));
  if (is_constant(op.code)) return;
  // Lowerings check all the rest as they go.
  Builder scratch{Context()};
  std::vector<Term> inputs;
  for (const int input : op.inputs)
    inputs.emplace_back(scratch, scratch.input(block.tensors[input].info()));
  const Shape shape = lower_operator(block, op, inputs, -1).shape();
  const Shape& declared = block.tensors[op.outputs[0]].shape;
  check_model(shape == declared, "gives shape {}, but its result is declared as {}", shape,
              declared);
}

Term lower_operator(const Block& block, const Operator& op, std::span<const Term> inputs,
                    int32_t source) {
  return find_rule(op.code)->lower({block, op, inputs, source});
}

}  // namespace ulna::tosa
