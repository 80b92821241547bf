#include "backends/cpu/kernels/blockwise.hpp"

#include <algorithm>
#include <cstring>

namespace ulna::kernels {
namespace {

constexpr int64_t largest_block = 256;
constexpr int64_t batch_rows = 8;
constexpr int64_t buffer_bytes = batch_rows * largest_block;

/// Stand-ins for the operands.
struct Buffers {
  alignas(64) std::byte inputs[Map::max_inputs][buffer_bytes];
  alignas(64) std::byte output[buffer_bytes];
};

template <class Word>
void pack_words(const Map::Input& input, int64_t rows, int64_t columns, std::byte* to) {
  const int64_t step = input.repeats ? 0 : sizeof(Word);
  for (int64_t row = 0; row < rows; ++row) {
    const std::byte* from = input.data + row * input.stride;
    for (int64_t i = 0; i < columns; ++i, from += step, to += sizeof(Word)) {
      std::memcpy(to, from, sizeof(Word));
    }
  }
}

/// Writes the rows of an input one after another.
void pack(const Map::Input& input, int64_t size, int64_t rows, int64_t columns, std::byte* to) {
  if (!input.repeats && (rows == 1 || input.stride == columns * size)) {
    std::memcpy(to, input.data, rows * columns * size);
    return;
  }
  switch (size) {
    case 1: return pack_words<uint8_t>(input, rows, columns, to);
    case 2: return pack_words<uint16_t>(input, rows, columns, to);
    case 4: return pack_words<uint32_t>(input, rows, columns, to);
    default: return pack_words<uint64_t>(input, rows, columns, to);
  }
}

/// Fills `bytes`, a multiple of 16, with one element.
void spread(const std::byte* element, int64_t size, int64_t bytes, std::byte* to) {
  const auto times = [&](auto word, uint64_t ones) {
    std::memcpy(&word, element, sizeof word);
    return word * ones;
  };
  uint64_t pattern = 0;
  switch (size) {
    case 1: pattern = times(uint8_t{}, 0x0101010101010101); break;
    case 2: pattern = times(uint16_t{}, 0x0001000100010001); break;
    case 4: pattern = times(uint32_t{}, 0x0000000100000001); break;
    default: pattern = times(uint64_t{}, 1);
  }
  using Pair [[gnu::vector_size(16)]] = uint64_t;
  const Pair pair{pattern, pattern};
  for (int64_t i = 0; i < bytes; i += sizeof pair) std::memcpy(to + i, &pair, sizeof pair);
}

void unpack(const std::byte* from, int64_t rows, int64_t bytes, std::byte* to, int64_t stride) {
  if (stride == bytes) {
    std::memcpy(to, from, rows * bytes);
    return;
  }
  for (int64_t row = 0; row < rows; ++row) {
    std::memcpy(to + row * stride, from + row * bytes, bytes);
  }
}

/// The rows of `map` from `first` on, but at most `count`.
Map rows_of(Map map, int64_t first, int64_t count) {
  map.rows = std::min(count, map.rows - first);
  for (Map::Input& input : map.inputs) input.data += first * input.stride;
  map.output += first * map.output_stride;
  return map;
}

/// Rows that are shorter than a block go through as one, which copies of its first element
/// complete.
void map_short_rows(const Map& map, const MapConstants& constants, MapKernel whole,
                    BlockLayout layout) {
  Buffers buffers;
  const int64_t batch = map.rows == 1 ? 1 : (batch_rows - 1) * layout.elements / map.columns;
  for (int64_t first = 0; first < map.rows; first += batch) {
    const Map part = rows_of(map, first, batch);
    const int64_t count = part.rows * part.columns;
    Map packed{.rows = 1, .columns = count, .output = buffers.output};
    for (int i = 0; i < Map::max_inputs && layout.input_bytes[i] > 0; ++i) {
      const Map::Input& input = part.inputs[i];
      const int64_t size = layout.input_bytes[i];
      packed.inputs[i].data = buffers.inputs[i];
      // One row that stands for all is still there from the first batch.
      if (first > 0 && input.stride == 0) continue;
      pack(input, size, part.rows, part.columns, buffers.inputs[i]);
      spread(input.data, size, layout.elements * size, buffers.inputs[i] + count * size);
    }
    packed.columns = (count + layout.elements - 1) & -layout.elements;
    whole(packed, constants);
    unpack(buffers.output, part.rows, part.columns * layout.output_bytes, part.output,
           part.output_stride);
  }
}

/// Each row ends with a block that overlaps the one before. That goes first, and to the side, since
/// the output may be an input.
void map_long_rows(const Map& map, const MapConstants& constants, MapKernel whole,
                   BlockLayout layout) {
  Buffers buffers;
  const int64_t block = layout.elements;
  const int64_t last = map.columns - block;
  for (int64_t first = 0; first < map.rows; first += batch_rows) {
    Map part = rows_of(map, first, batch_rows);
    Map ends{part.rows, block, {}, buffers.output, block * layout.output_bytes};
    for (int i = 0; i < Map::max_inputs && layout.input_bytes[i] > 0; ++i) {
      Map::Input& input = part.inputs[i];
      const int64_t size = layout.input_bytes[i];
      if (input.repeats) {
        for (int64_t row = 0; row < (input.stride == 0 ? 1 : part.rows); ++row) {
          spread(input.data + row * input.stride, size, block * size,
                 buffers.inputs[i] + row * largest_block);
        }
        input = {buffers.inputs[i], input.stride == 0 ? 0 : largest_block, true};
      }
      ends.inputs[i] = {input.data + (input.repeats ? 0 : last * size), input.stride};
    }
    part.columns &= -block;
    const bool ragged = part.columns < map.columns;
    if (ragged) whole(ends, constants);
    whole(part, constants);
    if (ragged) {
      unpack(buffers.output, part.rows, ends.output_stride,
             part.output + last * layout.output_bytes, part.output_stride);
    }
  }
}

}  // namespace

void map_in_blocks(const Map& map, const MapConstants& constants, MapKernel whole,
                   BlockLayout layout) {
  const bool ragged = (map.columns & (layout.elements - 1)) != 0;
  if (map.columns == 0 || (!ragged && std::ranges::none_of(map.inputs, &Map::Input::repeats))) {
    whole(map, constants);
  } else if (map.columns < layout.elements) {
    map_short_rows(map, constants, whole, layout);
  } else {
    map_long_rows(map, constants, whole, layout);
  }
}

}  // namespace ulna::kernels
