#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "formats/tflite/structure.hpp"
#include "graph/term.hpp"

// The table of operators. Each file in operators/ has the rows of one family.

namespace ulna::tflite {

class TfliteNode;

/// A set of element types.
struct Types {
  uint32_t mask = 0;

  static constexpr Types only(DataType type) { return {1U << static_cast<int>(type)}; }
  constexpr Types operator|(Types other) const { return {mask | other.mask}; }
  constexpr bool contains(Types other) const { return (mask & other.mask) == other.mask; }
};

namespace types {
inline constexpr Types f16 = Types::only(DataType::float16);
inline constexpr Types f32 = Types::only(DataType::float32);
inline constexpr Types f64 = Types::only(DataType::float64);
inline constexpr Types i8 = Types::only(DataType::int8);
inline constexpr Types i16 = Types::only(DataType::int16);
inline constexpr Types i32 = Types::only(DataType::int32);
inline constexpr Types i64 = Types::only(DataType::int64);
inline constexpr Types u8 = Types::only(DataType::uint8);
inline constexpr Types u16 = Types::only(DataType::uint16);
inline constexpr Types u32 = Types::only(DataType::uint32);
inline constexpr Types boolean = Types::only(DataType::boolean);
inline constexpr Types complex{boolean.mask << 1};
/// Every core type, which leaves out complex numbers.
inline constexpr Types any{complex.mask - 1};
/// For operators that only move elements.
inline constexpr Types all = any | complex;

inline constexpr Types floats = f32 | f16;
inline constexpr Types quantized = i8 | u8 | i16;
inline constexpr Types indices = i32 | i64;
}  // namespace types

struct Rule {
  std::string_view name;
  /// The newest version that Ulna knows.
  int version;
  /// What the main input may hold.
  Types types;
  /// Returns the first output, or an empty term if it has set that itself. Null for the operators
  /// that `to_program` turns into jumps and moves.
  Term (*lower)(const TfliteNode& node);
  /// Which input is the main one.
  int main_input = 0;
  /// Throws `unsupported` for an option that Ulna lacks, naming it. Runs when the model is loaded.
  void (*check)(const Operator& node) = nullptr;
  bool custom = false;
  /// Sets one output, which `lower` then gets as its last input. A shape can depend on that.
  void (*prepare)(const TfliteNode& node) = nullptr;
};

std::vector<Rule> activation_rules();
std::vector<Rule> arithmetic_rules();
std::vector<Rule> audio_rules();
std::vector<Rule> control_rules();
std::vector<Rule> conversion_rules();
std::vector<Rule> detection_rules();
std::vector<Rule> flex_rules();
std::vector<Rule> image_rules();
std::vector<Rule> indexing_rules();
std::vector<Rule> mediapipe_rules();
std::vector<Rule> movement_rules();
std::vector<Rule> product_rules();
std::vector<Rule> recurrent_rules();
std::vector<Rule> reduction_rules();
std::vector<Rule> shape_rules();
std::vector<Rule> signal_rules();

/// Null if Ulna lacks the operator.
const Rule* find_rule(const Operator& node);

/// Throws `unsupported`, saying what about the node its rule doesn't cover.
void check_node(const Rule& rule, const Operator& node);

}  // namespace ulna::tflite
