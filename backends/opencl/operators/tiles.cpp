#include "operators/tiles.hpp"

#include <algorithm>
#include <cstdio>
#include <cstring>

namespace ulna::opencl {
namespace {

/// The first two are all that an untuned model uses, because each tile is a program to compile.
std::vector<Tile> candidates(const DeviceTraits& device) {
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
  return {{4, 2, 4, 4, 8, 8},  {4, 1, 4, 4, 32, 2}, {8, 2, 4, 4, 8, 8}, {4, 2, 4, 4, 4, 32},
          {4, 2, 4, 4, 32, 4}, {2, 1, 4, 4, 8, 8},  {1, 1, 4, 4, 1, 64}};
}

/// The multiplies and loads for each channel, with those that padding wastes.
double estimated_cost(const Problem& problem, const Tile& tile) {
  const int64_t tiles =
      ceil_div(problem.pixels(), tile.rows) * ceil_div(problem.product.filters, tile.columns());
  return static_cast<double>(tiles) * (tile.rows * tile.vectors + 0.5 * (tile.rows + tile.vectors));
}

/// On zeros of the right sizes, with every part over the first.
double trial_seconds(Problem problem, const Tile& tile, const Target& target) {
  Product& p = problem.product;
  p.has_residual = p.factors = 0;
  const auto zeros = [&](int64_t count) { return target.table(std::vector<int32_t>(count)); };
  const int64_t filters = round_up(p.filters, tile.columns());
  const Argument input = zeros(int64_t{p.images} * p.rows.input * p.columns.input * p.input_stride);
  const Argument output =
      Argument::own(target.device.allocate(4 * problem.pixels() * p.output_stride));
  const std::vector tensors{input,  zeros(filters * problem.depth()), zeros(filters), Argument{},
                            output, zeros(4 * problem.parts)};
  return seconds_for(target.device, product_launch(problem, tile, tensors, target));
}

Tile tune(const Problem& problem, const std::vector<Tile>& tiles, const Target& target) {
  std::fputs(text("opencl: tuning {} x {} x {} ", problem.parts * problem.pixels(), problem.depth(),
                  problem.product.filters)
                 .c_str(),
             stderr);
  std::vector<double> times;
  for (const Tile& tile : tiles) {
    times.push_back(trial_seconds(problem, tile, target));
    std::fputc('.', stderr);
  }
  const auto best = std::ranges::min_element(times);
  std::fputs(text(" {:.3f} ms\n", 1e3 * *best).c_str(), stderr);
  return tiles[best - times.begin()];
}

Key key_of(const Problem& problem, const DeviceTraits& device) {
  const Product& p = problem.product;
  return device.identity.with("tile", kernel_source("product"), problem.storage.macros(),
                              problem.transposed, problem.parts, problem.pixels(), problem.depth(),
                              p.channels, p.filters);
}

}  // namespace

std::string Storage::macros() const {
  return text("-DINTEGER={:d} -DHALF_INPUT={:d} -DHALF_WEIGHTS={:d} -DHALF_OUTPUT={:d}", integer,
              half_input, half_weights, half_output);
}

int64_t Problem::pixels() const {
  const int64_t line = round_up(product.columns.output, transposed ? product.columns.stride : 1);
  return line * product.rows.output * product.images;
}

Tile choose_tile(const Problem& problem, const Target& target) {
  const std::vector<Tile> tiles = candidates(target.device.traits());
  const Key key = key_of(problem, target.device.traits());
  Tile tile{};
  if (const Buffer saved = target.cache.read(key); saved.bytes.size() == sizeof tile) {
    std::memcpy(&tile, saved.bytes.data(), sizeof tile);
    if (std::ranges::count(tiles, tile) > 0) return tile;
  }
  if (!target.tunes) {
    return std::ranges::min(std::span(tiles).first(2), {},
                            [&](const Tile& usual) { return estimated_cost(problem, usual); });
  }
  tile = tune(problem, tiles, target);
  target.cache.write(key, std::as_bytes(std::span(&tile, 1)));
  return tile;
}

Launch product_launch(const Problem& problem, const Tile& tile, std::vector<Argument> tensors,
                      const Target& target) {
  const Product& p = problem.product;
  const Program program{"product",
                        "sums",
                        text("{} -DTRANSPOSED={:d} -DROWS={} -DVECTORS={} -DWIDTH={} -DSTEP={}",
                             problem.storage.macros(), problem.transposed, tile.rows, tile.vectors,
                             tile.width, tile.step),
                        {tile.group_rows, tile.group_panels, 1}};
  // One pixel of what stands for zero.
  const std::vector<uint8_t> padding(size_t{4} * p.channels, p.input_zero ^ p.flip);
  tensors.insert(tensors.begin(), target.parameters(p));
  tensors.push_back(target.table(padding));
  return {
      target.kernel(program),
      {ceil_div(problem.pixels(), tile.rows), ceil_div(p.filters, tile.columns()), problem.parts},
      std::move(tensors)};
}

}  // namespace ulna::opencl
