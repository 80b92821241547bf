#include "gpu/operators/gemm.hpp"

#include <algorithm>
#include <cstdio>
#include <cstring>

#include <ulna/backend/cache.hpp>
#include <ulna/backend/profiler.hpp>

namespace ulna::gpu {
namespace {

constexpr Tile small_team{4, 1, 4, 4, 64, 1, 8};
constexpr Tile large_team{4, 1, 4, 4, 64, 1, 32};

bool has_teams(const DeviceTraits& device) {
  return !device.is_cpu && device.largest_group >= large_team.group_rows;
}

int64_t count_tiles(const GemmProblem& problem, const Tile& tile) {
  return ceil_div(problem.pixels(), tile.rows) * ceil_div(problem.product.filters, tile.columns());
}

/// The multiplies and loads for each channel, with those that padding wastes.
double estimated_cost(const GemmProblem& problem, const Tile& tile) {
  return static_cast<double>(count_tiles(problem, tile)) *
         (tile.rows * tile.vectors + 0.5 * (tile.rows + tile.vectors));
}

/// A lone work item waits for each load, so a GPU with too few tiles is better off sharing them.
/// The limits are where teams won on an H100.
Tile estimate_tile(const GemmProblem& problem, std::span<const Tile> usual,
                   const DeviceTraits& device) {
  const Tile alone =
      std::ranges::min(usual, {}, [&](const Tile& tile) { return estimated_cost(problem, tile); });
  if (!has_teams(device)) return alone;
  const int64_t tiles_per_core = problem.parts * count_tiles(problem, alone) / device.cores;
  if (tiles_per_core < 16 && problem.product.channels >= 256) return large_team;
  return tiles_per_core < 128 && problem.product.channels >= 32 ? small_team : alone;
}

/// The device's least time on zeros of the right sizes, with every part over the first.
double trial_seconds(GemmProblem problem, const Tile& tile, const Target& target) {
  Product& p = problem.product;
  p.has_residual = p.factors = 0;
  const auto zeros = [&](int64_t count) { return target.table(std::vector<int32_t>(count)); };
  const int64_t filters = round_up(p.filters, tile.columns());
  const Argument input = zeros(int64_t{p.images} * p.rows.input * p.columns.input * p.input_stride);
  const Argument output =
      Argument::own(target.device.make_buffer(4 * problem.pixels() * p.output_stride));
  const Argument table =
      product_table(p, std::vector<uint32_t>(filters), std::vector<Part>(problem.parts), 0, target);
  const std::vector tensors{input, zeros(filters * problem.depth()), table, output, Argument{}};
  const Launch launch = gemm_launch(problem, tile, tensors, target);
  const std::unique_ptr<Queue> queue = target.device.make_queue();
  Profiler profiler;
  for (int run = 0; run < 5; ++run) queue->add(launch, {.profiler = &profiler});
  queue->wait(&profiler);
  return std::ranges::min(profiler.events(), {}, &ProfileEvent::duration).duration;
}

Tile tune(const GemmProblem& problem, const std::vector<Tile>& tiles, const Target& target) {
  const std::string title =
      text("{}: tuning {} x {} x {} ", target.id, problem.parts * problem.pixels(), problem.depth(),
           problem.product.filters);
  std::fputs(title.c_str(), stderr);
  std::vector<double> times;
  for (const Tile& tile : tiles) {
    times.push_back(trial_seconds(problem, tile, target));
    std::fputc('.', stderr);
  }
  const auto best = std::ranges::min_element(times);
  std::fputs(text(" {:.3f} ms\n", 1e3 * *best).c_str(), stderr);
  return tiles[best - times.begin()];
}

}  // namespace

KernelSpec::Macros Storage::macros(KernelSpec::Macros more) const {
  more.insert(more.begin(), {{"INTEGER", integer},
                             {"FLOAT16_INPUT", float16_input},
                             {"FLOAT16_WEIGHTS", float16_weights},
                             {"FLOAT16_OUTPUT", float16_output},
                             {"FLOAT16_SUMS", float16_sums},
                             {"BYTE_DOTS", byte_dots}});
  return more;
}

int64_t GemmProblem::pixels() const {
  const int64_t line = round_up(product.columns.output, transposed ? product.columns.stride : 1);
  return line * product.rows.output * product.images;
}

Product plain_product(int64_t rows, int64_t depth, int64_t filters) {
  return {.rows = {1, 1, 1, 1, 1, 0},
          .columns = {to_int(rows), to_int(rows), 1, 1, 1, 0},
          .images = 1,
          .channels = to_int(depth),
          .filters = to_int(filters),
          .input_stride = to_int(depth),
          .output_stride = to_int(filters),
          .min = -HUGE_VALF,
          .max = HUGE_VALF};
}

Argument product_table(Product& product, std::span<const uint32_t> channels,
                       std::span<const Part> parts, int64_t packed_size, const Target& target) {
  std::vector<int32_t> table(channels.begin(), channels.end());
  product.parts = to_int(std::ssize(table));
  for (const Part& part : parts)
    table.insert(table.end(),
                 {part.input, to_int(part.weights * packed_size), part.output, part.channel});
  product.padding = to_int(std::ssize(table));
  const uint32_t zeros = 0x01010101U * static_cast<uint8_t>(product.input_zero ^ product.flip);
  table.insert(table.end(), product.channels, static_cast<int32_t>(zeros));
  return target.table(table);
}

std::vector<Tile> candidate_tiles(const DeviceTraits& device) {
  if (device.is_cpu) {
    // Vectors of 16 come with 32 registers.
    const int width = device.vector_width;
    const int vectors = width == 16 ? 4 : 2;
    return {{6, vectors, width, 1, 1, 1},
            {8, 1, width, 1, 1, 1},
            {width == 16 ? 8 : 4, 2, width, 1, 1, 1},
            {4, vectors, width, 1, 1, 1},
            {1, vectors, width, 1, 1, 1}};
  }
  std::vector<Tile> tiles{{4, 2, 4, 4, 8, 8},  {4, 1, 4, 4, 32, 2}, {8, 2, 4, 4, 8, 8},
                          {4, 2, 4, 4, 4, 32}, {4, 2, 4, 4, 32, 4}, {2, 1, 4, 4, 8, 8},
                          {1, 1, 4, 4, 1, 64}};
  if (has_teams(device))
    tiles.insert(tiles.end(), {{4, 2, 4, 4, 64, 1, 4}, small_team, large_team});
  return tiles;
}

Key tile_key(const GemmProblem& problem, const DeviceTraits& device) {
  const Product& p = problem.product;
  const Storage& storage = problem.storage;
  return device.identity.with("tile", storage.integer, storage.float16_input,
                              storage.float16_weights, storage.float16_output, storage.byte_dots,
                              problem.transposed, problem.parts, problem.pixels(), problem.depth(),
                              p.channels, p.filters);
}

Tile choose_tile(const GemmProblem& problem, const Target& target) {
  const std::vector<Tile> tiles = candidate_tiles(target.device.traits());
  const Key key = tile_key(problem, target.device.traits());
  Tile tile{};
  if (const Buffer saved = read_cache(target.cache, key); saved.bytes.size() == sizeof tile) {
    std::memcpy(&tile, saved.bytes.data(), sizeof tile);
    if (std::ranges::count(tiles, tile) > 0) return tile;
  }
  if (!target.tunes)
    return estimate_tile(problem, std::span(tiles).first(2), target.device.traits());
  tile = tune(problem, tiles, target);
  write_cache(target.cache, key, std::as_bytes(std::span(&tile, 1)));
  return tile;
}

Launch gemm_launch(const GemmProblem& problem, const Tile& tile, std::vector<Argument> tensors,
                   const Target& target) {
  const Product& p = problem.product;
  const KernelSpec::Macros macros{{"TRANSPOSED", problem.transposed},
                                  {"ROWS", tile.rows},
                                  {"VECTORS", tile.vectors},
                                  {"WIDTH", tile.width},
                                  {"STEP", tile.step}};
  const KernelSpec kernel{"gemm",
                          "sums",
                          problem.storage.macros(macros),
                          {tile.group_rows, tile.group_panels, 1},
                          tile.team};
  const Grid grid{ceil_div(problem.pixels(), tile.rows) * tile.team,
                  ceil_div(p.filters, tile.columns()), problem.parts};
  return target.launch(kernel, grid, p, std::move(tensors));
}

}  // namespace ulna::gpu
