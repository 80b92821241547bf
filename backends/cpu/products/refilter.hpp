#pragma once

#include <functional>

#include "backends/cpu/products/layer.hpp"

namespace ulna::cpu {

/// More filters over another window, each a copy of an original with its taps moved.
struct Refiltering {
  /// Must cover everything below.
  Key key;
  int64_t filters;
  Slide rows;
  Slide columns;
  /// Which original a filter copies.
  std::function<int64_t(int64_t filter)> source;
  /// The flat index in the original's window of the weights at a tap, or -1 for zeros.
  std::function<int64_t(int64_t filter, int64_t row, int64_t column)> tap;
  /// Set if `tap` is known never to give -1, which spares asking it of every filter.
  bool has_every_tap = false;
};

/// `spec` with the new window, and weights, scales and bias to match.
LayerSpec refiltered(LayerSpec spec, const Refiltering& change);

}  // namespace ulna::cpu
