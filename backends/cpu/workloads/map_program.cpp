#include "backends/cpu/workloads/map_program.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace ulna::cpu {
namespace {

using kernels::Map;

constexpr int64_t working_bytes = 16 << 10;
constexpr int64_t largest_tile_bytes = 4 << 10;

}  // namespace

MapProgram::MapProgram(const Context& context, const MapStages& stages) {
  stages_.reserve(stages.size());
  for (const auto& [mapping, sources, source_count, bytes] : stages) {
    Stage stage{mapping.kernel, mapping.constants, {}, sources, source_count, bytes};
    if (mapping.table) {
      stage.table = mapping.table.get(context);
      stage.constants.table = stage.table.bytes.data();
    }
    stages_.push_back(std::move(stage));
  }
  if (stages_.size() > 1) assign_tiles();
}

void MapProgram::assign_tiles() {
  std::array<int, max_map_stages> last_readers{};
  for (int i = 0; i < std::ssize(stages_); ++i) {
    for (const int source : std::span(stages_[i].sources).first(stages_[i].source_count)) {
      if (source < 0) last_readers[~source] = i;
    }
  }
  // The stage whose result each tile holds.
  std::array<int, max_map_stages> holders{};
  int8_t tiles = 0;
  int64_t widest = 1;
  for (int i = 0; i + 1 < std::ssize(stages_); ++i) {
    Stage& stage = stages_[i];
    const auto is_free = [&](int holder) {
      return last_readers[holder] < i ||
             (last_readers[holder] == i && stages_[holder].bytes == stage.bytes);
    };
    while (stage.tile < tiles && !is_free(holders[stage.tile])) ++stage.tile;
    if (stage.tile == tiles) ++tiles;
    holders[stage.tile] = i;
    widest = std::max<int64_t>(widest, stage.bytes);
  }
  tile_bytes_ =
      std::min<int64_t>(largest_tile_bytes, working_bytes / std::bit_ceil<uint8_t>(tiles));
  tile_elements_ = tile_bytes_ / widest;
}

void MapProgram::run(const Map& map, std::span<const Map::Input> inputs) const {
  if (stages_.size() == 1) return run_tile(map, inputs, nullptr);
  if (map.columns == 0) return;
  alignas(buffer_alignment) std::array<std::byte, working_bytes> memory;
  std::array<Map::Input, max_map_inputs> parts;
  const int64_t rows = std::max<int64_t>(tile_elements_ / map.columns, 1);
  for (int64_t row = 0; row < map.rows; row += rows) {
    for (int64_t column = 0; column < map.columns; column += tile_elements_) {
      for (size_t i = 0; i < inputs.size(); ++i) {
        parts[i] = inputs[i];
        parts[i].data += row * parts[i].stride + (parts[i].repeats ? 0 : column * input_bytes[i]);
      }
      run_tile({.rows = std::min(rows, map.rows - row),
                .columns = std::min(tile_elements_, map.columns - column),
                .output = map.output + row * map.output_stride + column * stages_.back().bytes,
                .output_stride = map.output_stride},
               parts, memory.data());
    }
  }
}

void MapProgram::run_tile(const Map& tile, std::span<const Map::Input> inputs,
                          std::byte* memory) const {
  for (const Stage& stage : stages_) {
    Map map = tile;
    if (&stage != &stages_.back()) {
      map.output = memory + stage.tile * tile_bytes_;
      map.output_stride = tile.columns * stage.bytes;
    }
    bool is_one_row = map.output_stride == tile.columns * stage.bytes;
    for (int i = 0; i < stage.source_count; ++i) {
      const int source = stage.sources[i];
      if (source < 0) {
        const Stage& earlier = stages_[~source];
        map.inputs[i] = {memory + earlier.tile * tile_bytes_, tile.columns * earlier.bytes};
        continue;
      }
      const Map::Input& input = map.inputs[i] = inputs[source];
      is_one_row &= input.stride == (input.repeats ? 0 : tile.columns * input_bytes[source]);
    }
    if (is_one_row) map.columns *= std::exchange(map.rows, 1);
    stage.kernel(map, stage.constants);
  }
}

}  // namespace ulna::cpu
