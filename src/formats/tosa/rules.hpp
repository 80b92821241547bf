#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/tosa/node.hpp"

// What each TOSA operator takes, and which core operators it becomes. Each file in operators/ has
// the rows of one family.

namespace ulna::tosa {

struct Rule {
  Code code;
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

namespace types {
inline constexpr std::string_view floats = "float16 float32";
inline constexpr std::string_view integers = "int8 int16 int32";
inline constexpr std::string_view wide = "int32 float16 float32";
inline constexpr std::string_view activations = "int8 int16 float16 float32";
inline constexpr std::string_view numbers = "int8 int16 int32 float16 float32";
inline constexpr std::string_view movable = "bool int8 int16 int32 float16 float32";
inline constexpr std::string_view storable = "bool int8 int16 int32 int48 float16 float32";
inline constexpr std::string_view sums = "int8>int32 int16>int48 float16 float32";
inline constexpr std::string_view comparable = "int32>bool float16>bool float32>bool";
}  // namespace types

std::vector<Rule> arithmetic_rules();
std::vector<Rule> movement_rules();
std::vector<Rule> rescale_rules();
std::vector<Rule> window_rules();

/// Such as "CONV2D".
std::string name_of(Code code);
/// Such as `CONV2D "features"`, after its result.
std::string describe(const Block& block, const Operator& op);

/// What `op` needs that Ulna lacks, or nothing.
std::string objection_to(const Block& block, const Operator& op);

/// Throws `invalid_model` unless the operands and attributes of `op` are ones that TOSA allows.
/// It must be free of objections, and not custom.
void verify(const Block& block, const Operator& op);

/// Adds the core operators for a verified `op`, which is node `source` of its file.
Term lower_operator(const Block& block, const Operator& op, std::span<const Term> inputs,
                    int32_t source);

}  // namespace ulna::tosa
