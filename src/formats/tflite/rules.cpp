#include "formats/tflite/rules.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "formats/tflite/importer.hpp"

namespace ulna::tflite {
namespace {

/// In order of name.
const std::vector<Rule>& all_rules() {
  // Never destroyed, because another thread may be planning while the process exits.
  static const auto& rules = *new std::vector<Rule>([] {
    std::vector<Rule> all;
    for (const std::vector<Rule>& family :
         {activation_rules(), arithmetic_rules(), audio_rules(), control_rules(),
          conversion_rules(), detection_rules(), flex_rules(), image_rules(), indexing_rules(),
          mediapipe_rules(), movement_rules(), product_rules(), recurrent_rules(),
          reduction_rules(), shape_rules(), signal_rules()}) {
      all.insert(all.end(), family.begin(), family.end());
    }
    std::ranges::sort(all, {}, &Rule::name);
    return all;
  }());
  return rules;
}

std::string list_types(Types set) {
  std::vector<std::string> names;
  for (int code = 0; code <= static_cast<int>(DataType::boolean); ++code) {
    const auto type = static_cast<DataType>(code);
    if (set.contains(Types::only(type))) names.push_back(to_string(type));
  }
  if (set.contains(types::any)) names = {"any"};
  if (set.contains(types::complex)) names.emplace_back("complex64");
  return join(names);
}

Types type_of(const Declaration& tensor) {
  return tensor.kind == Declaration::Kind::complex ? types::complex : Types::only(tensor.info.type);
}

}  // namespace

const Rule* find_rule(const Operator& node) {
  const auto found = std::ranges::lower_bound(all_rules(), node.name, {}, &Rule::name);
  const bool matches =
      found != all_rules().end() && found->name == node.name && found->custom == node.custom;
  return matches ? &*found : nullptr;
}

void check_node(const Rule& rule, const Operator& node) {
  check_supported(node.version <= rule.version, "version {}, where Ulna knows up to {}",
                  node.version, rule.version);
  check_supported(!node.has_unknown_option, "an option that is newer than Ulna");
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    const Declaration* tensor = node.inputs[i];
    if (tensor == nullptr || tensor->kind == Declaration::Kind::resource) continue;
    if (i != rule.main_input && tensor->kind == Declaration::Kind::plain) continue;
    if (rule.types.contains(type_of(*tensor))) continue;
    fail(ErrorKind::unsupported, "{} input, where Ulna takes {}", list_types(type_of(*tensor)),
         list_types(rule.types));
  }
  if (rule.check != nullptr) rule.check(node);
}

std::vector<OperatorSupport> supported_operators() {
  std::vector<OperatorSupport> rows;
  for (const Rule& rule : all_rules()) {
    const std::string versions = rule.version == 1 ? "1" : text("1-{}", rule.version);
    rows.push_back(
        {std::string(rule.name), rule.custom ? "custom" : versions, list_types(rule.types)});
  }
  return rows;
}

}  // namespace ulna::tflite
