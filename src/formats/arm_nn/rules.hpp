#pragma once

#include <string_view>
#include <vector>

#include "formats/arm_nn/node.hpp"

// The table of layers, for files and for networks that are built in code alike. Each file in
// layers/ has the rows of one family.

namespace ulna::arm_nn {

struct Rule {
  Kind kind;
  std::string_view name;
  /// Returns the first output. Null for the layers that compute nothing, and those that are
  /// refused.
  Term (*lower)(const LayerNode& node) = nullptr;
  /// The descriptor's, in the file's order, each as `name:type=default`. The types are `b`yte,
  /// `i`nt, `f`loat, lists of `U`nsigned, of `I`nts and of `L`ists, and `o`rigins. Without one, a
  /// field is unsigned.
  std::string_view fields{};
  /// How many it may hold itself.
  int constants = 0;
  /// Whether its output has its input's stored values, whatever their scales.
  bool copies_bytes = false;
  /// Throws `unsupported` for what Ulna lacks of the descriptor. Runs when the model is loaded.
  void (*check)(const Descriptor& descriptor) = nullptr;

  constexpr Rule copying() const { return {kind, name, lower, fields, constants, true, check}; }
  constexpr Rule checked(void (*by)(const Descriptor&)) const {
    return {kind, name, lower, fields, constants, copies_bytes, by};
  }
};

inline constexpr std::string_view origin_fields = "concat_axis views rank origins:L";
/// These are in a table of their own.
inline constexpr int lstm_constants = 21;

std::vector<Rule> arithmetic_rules();
std::vector<Rule> movement_rules();
std::vector<Rule> product_rules();
std::vector<Rule> recurrent_rules();
std::vector<Rule> window_rules();

/// Null if there is no such layer.
const Rule* find_rule(Kind kind);

/// Throws `unsupported` unless the field is one of the first `count` codes.
void require_code(const Descriptor& descriptor, std::string_view field, int64_t count);

}  // namespace ulna::arm_nn
