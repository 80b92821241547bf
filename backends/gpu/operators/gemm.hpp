#pragma once

#include "gpu/operators/target.hpp"

namespace ulna::gpu {

/// No tile has more columns.
inline constexpr int widest_panel = 64;

/// How a product's numbers are stored.
struct Storage {
  bool integer = false;
  bool float16_input = false;
  bool float16_weights = false;
  bool float16_output = false;
  /// Short bursts of products are summed in float16.
  bool float16_sums = false;
  /// Weights stay bytes, with four channels of a filter together. The input is taken as signed
  /// bytes, and the biases make up for its zero point.
  bool byte_dots = false;

  /// Those that tell a kernel this, and then `more`.
  KernelSpec::Macros macros(KernelSpec::Macros more = {}) const;
  int64_t weight_bytes() const { return integer || float16_weights ? 2 : 4; }
};

/// The work of one work item of the GEMM kernel, and of its group.
struct Tile {
  int rows;
  int vectors;
  int width;
  /// How many channels of a row are loaded at once: 1 or 4.
  int step;
  int group_rows;
  int group_panels;
  /// The work items that share a tile's channels, where tiles are too few to fill a GPU. Those of
  /// a team count towards `group_rows`.
  int team = 1;

  int columns() const { return vectors * width; }
  bool operator==(const Tile&) const = default;
};

/// A launch of the GEMM kernel, short of its tile and its tensors.
struct GemmProblem {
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

/// Where one group, or one matrix of a batch, is. The kernel reads this as four `int`s.
struct Part {
  int input = 0;
  /// The index of its matrix of weights, until that is packed.
  int weights = 0;
  int output = 0;
  int channel = 0;
};

/// Dense rows by a matrix, with no epilogue.
Product plain_product(int64_t rows, int64_t depth, int64_t filters);

/// Uploads `channels` with the rest of a product's table, and notes in `product` where that is.
/// Each matrix has `packed_size` elements.
Argument product_table(Product& product, std::span<const uint32_t> channels,
                       std::span<const Part> parts, int64_t packed_size, const Target& target);

/// The entries for each kind of number in a table of channels, from which kernels load whole
/// panels.
inline int table_length(int filters) {
  return filters + widest_panel;
}

/// An untuned model uses only the first two, and two with teams, because each is a program to
/// compile.
std::vector<Tile> candidate_tiles(const DeviceTraits& device);
/// What the cache keeps a tuned tile under.
Key tile_key(const GemmProblem& problem, const DeviceTraits& device);

/// The tile that tuning has found for this problem, now or in an earlier process, or else the one
/// that a simple estimate prefers.
Tile choose_tile(const GemmProblem& problem, const Target& target);

/// No work item makes more passes, for a window of `taps` pixels.
inline int64_t gemm_iterations(int64_t taps, int64_t channels) {
  return taps * (channels / 3 + 16) + 128;
}

/// `tensors` are the input, the weights, the table, the output and any residual.
Launch gemm_launch(const GemmProblem& problem, const Tile& tile, std::vector<Argument> tensors,
                   const Target& target);

}  // namespace ulna::gpu
