#pragma once

#include "operators/target.hpp"

namespace ulna::opencl {

/// How a layer's numbers are stored.
struct Storage {
  bool integer = false;
  bool half_input = false;
  bool half_weights = false;
  bool half_output = false;

  std::string macros() const;
  int64_t weight_bytes() const { return integer || half_weights ? 2 : 4; }
};

/// The work of one work item of the product kernel, and of its group.
struct Tile {
  int rows;
  int vectors;
  int width;
  /// How many channels of a row are loaded at once: 1 or 4.
  int step;
  int group_rows;
  int group_panels;

  int columns() const { return vectors * width; }
  bool operator==(const Tile&) const = default;
};

/// A launch of the product kernel, short of its tile and its tensors.
struct Problem {
  Product product;
  Storage storage{};
  bool transposed = false;
  int64_t parts = 1;

  int64_t depth() const {
    return int64_t{product.rows.size} * product.columns.size * product.channels;
  }
  /// With those that pad the lines of a transposed convolution.
  int64_t pixels() const;
};

/// The tile that tuning has found for this problem, now or in an earlier process, or else the one
/// that a simple estimate prefers.
Tile choose_tile(const Problem& problem, const Target& target);

/// `tensors` are the input, the weights, the channels, the residual, the output and the parts.
Launch product_launch(const Problem& problem, const Tile& tile, std::vector<Argument> tensors,
                      const Target& target);

}  // namespace ulna::opencl
