#include "formats/tosa/rules.hpp"

#include <algorithm>
#include <cctype>

#include "base/enum_names.hpp"
#include "base/fail.hpp"

namespace ulna::tosa {
namespace {

/// Constants, users' operators, and those that are in neither profile.
std::vector<Rule> rules_without_lowerings() {
  return {
      {.code = Code::fft2d, .extension = "EXT-FFT"},
      {.code = Code::rfft2d, .extension = "EXT-FFT"},
      {Code::constant, "", types::storable},
      {Code::custom},
      {.code = Code::cond_if, .extension = "EXT-CONTROLFLOW"},
      {.code = Code::while_loop, .extension = "EXT-CONTROLFLOW"},
      {.code = Code::variable, .extension = "EXT-VARIABLE"},
      {.code = Code::variable_write, .extension = "EXT-VARIABLE"},
      {.code = Code::variable_read, .extension = "EXT-VARIABLE"},
      {Code::const_shape, "", "shape"},
  };
}

const Rule* find_rule(Code code) {
  // Never destroyed, because another thread may be loading while the process exits.
  static const auto& rules = *new std::vector<Rule>([] {
    std::vector<Rule> all = rules_without_lowerings();
    for (const auto& family :
         {arithmetic_rules(), movement_rules(), rescale_rules(), window_rules()}) {
      all.insert(all.end(), family.begin(), family.end());
    }
    std::ranges::sort(all, {}, &Rule::code);
    return all;
  }());
  const auto found = std::ranges::lower_bound(rules, code, {}, &Rule::code);
  return found != rules.end() && found->code == code ? &*found : nullptr;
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
  const std::string given_types =
      main == result ? text(" {} ", main) : text(" {}>{} ", main, result);
  check_model(text(" {} ", rule.types).find(given_types) != std::string::npos,
              "TOSA has no form of it from {} to {}", main, result);
  for (size_t i = 0; i < letters.size(); ++i) {
    const Type wanted = operand_type(letters[i], main, result, op.attributes);
    const Type given = block.tensors[op.inputs[i]].type;
    check_model(given == wanted, "input {} is {}, and should be {}", i, given, wanted);
  }
}

}  // namespace

std::string name_of(Code code) {
  if (find_rule(code) == nullptr) return text("operator {}", static_cast<uint32_t>(code));
  std::string name(code == Code::constant ? "const" : ulna::name_of(code));
  // Not `std::toupper`, which depends on the locale.
  for (char& letter : name) letter = letter >= 'a' ? static_cast<char>(letter - 'a' + 'A') : letter;
  return name;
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
  inputs.reserve(op.inputs.size());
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
