#pragma once

#include <ulna/backend/ops/attributes.hpp>

namespace ulna::op {

/// gates [T, B, 4H] (the input's projection, with biases), recurrent weights [4H, H], hidden
/// [B, H], cell [B, H] -> all hidden states [T, B, H], last hidden, last cell. Gates are ordered
/// input, forget, cell, output, and use sigmoid and tanh. `cell_bounds` limits each new cell state.
struct Lstm {
  static constexpr std::string_view name = "lstm";

  bool reverse = false;
  Bounds cell_bounds{};

  void fields(auto& field) {
    field("reverse", reverse);
    field("cell_min", cell_bounds.min);
    field("cell_max", cell_bounds.max);
  }
};

}  // namespace ulna::op
