#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels/maps.hpp"

// Makes an element-wise kernel from a function of one block of elements. All such kernels share one
// treatment of repeated inputs, of the ends of rows and of short rows, so each is just a loop.

namespace ulna::kernels {

/// A block has a power of two of elements, and from 16 to 256 bytes in each input.
struct BlockLayout {
  uint8_t elements;
  /// The size of one element. It is 0 for the inputs that a kernel lacks.
  uint8_t output_bytes;
  uint8_t input_bytes[Map::max_inputs];
};

/// Where one block is in each operand. The output may be an input.
struct BlockOperands {
  std::byte* to;
  const std::byte* from[Map::max_inputs];
};

/// Covers `map` by calls of `whole`, whose rows are whole blocks and whose repeated inputs fill
/// one. `whole` meets no elements but the map's own.
void map_in_blocks(const Map& map, const MapConstants& constants, MapKernel whole,
                   BlockLayout layout);

/// `Prepare` takes the constants, and gives a function of `BlockOperands`. It must be local to its
/// file, which keeps this from being shared between instruction sets.
template <BlockLayout Layout, auto Prepare>
[[gnu::flatten]] void map_whole_blocks(const Map& shared, const MapConstants& constants) {
  const Map map = shared;
  const auto compute = Prepare(constants);
  for (int64_t row = 0; row < map.rows; ++row) {
    BlockOperands at{map.output + row * map.output_stride};
    int64_t steps[Map::max_inputs]{};
#pragma GCC unroll 3
    for (int i = 0; i < Map::max_inputs; ++i) {
      if (Layout.input_bytes[i] == 0) continue;
      at.from[i] = map.inputs[i].data + row * map.inputs[i].stride;
      steps[i] = map.inputs[i].repeats ? 0 : Layout.elements * Layout.input_bytes[i];
    }
    for (int64_t left = map.columns; left > 0; left -= Layout.elements) {
      compute(at);
      at.to += Layout.elements * Layout.output_bytes;
#pragma GCC unroll 3
      for (int i = 0; i < Map::max_inputs; ++i) at.from[i] += steps[i];
    }
  }
}

template <BlockLayout Layout, auto Prepare>
void blockwise(const Map& map, const MapConstants& constants) {
  map_in_blocks(map, constants, map_whole_blocks<Layout, Prepare>, Layout);
}

}  // namespace ulna::kernels
