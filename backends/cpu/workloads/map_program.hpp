#pragma once

#include <span>

#include "backends/cpu/workloads/map.hpp"

namespace ulna::cpu {

/// Runs the stages of an element-wise step, a tile at a time, so that all that passes between them
/// stays in the first-level cache.
class MapProgram {
 public:
  MapProgram(const Context& context, const MapStages& stages);

  /// Computes the rows and columns of `map`, with `inputs` in place of its own.
  void run(const kernels::Map& map, std::span<const kernels::Map::Input> inputs) const;

  /// The size of the elements of each input, which `run` needs if there are several stages.
  std::array<int8_t, max_map_inputs> input_bytes{};

 private:
  struct Stage {
    kernels::MapKernel kernel;
    kernels::MapConstants constants;
    Buffer table;
    std::array<MapStage::Source, kernels::Map::max_inputs> sources;
    int8_t source_count;
    int8_t bytes;
    /// Which tile of the working memory holds its result.
    int8_t tile = 0;
  };

  void assign_tiles();
  void run_tile(const kernels::Map& tile, std::span<const kernels::Map::Input> inputs,
                std::byte* memory) const;

  SmallVector<Stage, 1> stages_;
  int64_t tile_elements_ = 0;
  int64_t tile_bytes_ = 0;
};

}  // namespace ulna::cpu
