#include "formats/arm_nn/rules.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace ulna::arm_nn {
namespace {

std::vector<Rule> gather_rules() {
  std::vector<Rule> rules{
      {Kind::input, "Input"},
      {Kind::output, "Output"},
      {Kind::constant, "Constant", nullptr, "", 1},
      // Arm NN's own reference back end runs none of these.
      {Kind::branch, "Switch"},
      {Kind::merge, "Merge"},
      {Kind::quantized_lstm, "QuantizedLstm"},
      {Kind::stand_in, "StandIn"},
  };
  for (const auto family :
       {arithmetic_rules, movement_rules, product_rules, recurrent_rules, window_rules})
    std::ranges::copy(family(), std::back_inserter(rules));
  return rules;
}

}  // namespace

const Rule* find_rule(Kind kind) {
  // Never destroyed, because another thread may be loading while the process exits.
  static const auto& rules = *new std::vector<Rule>(gather_rules());
  const auto found = std::ranges::find(rules, kind, &Rule::kind);
  return found == rules.end() ? nullptr : &*found;
}

void require_code(const Descriptor& descriptor, std::string_view field, int64_t count) {
  check_supported(descriptor[field] < count, "the {} {}", field, descriptor[field]);
}

}  // namespace ulna::arm_nn
