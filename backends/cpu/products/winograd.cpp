
#include <vector>

#include <ulna/backend/context.hpp>

#include "backends/cpu/products/direct_tiles.hpp"
#include "backends/cpu/products/epilogue_tables.hpp"
#include "backends/cpu/products/packing.hpp"
#include "backends/cpu/products/panels.hpp"
#include "base/text.hpp"
#include "graph/constant_cache.hpp"
#include "os/processor.hpp"

namespace ulna::cpu {
namespace {

constexpr int64_t tile_side = kernels::Winograd::outputs;
constexpr int64_t planes = kernels::Winograd::planes;
constexpr int64_t tap_count = 9;

int64_t tiles_over(int64_t lines, int64_t columns) {
  return ceil_div(lines, tile_side) * ceil_div(columns, tile_side);
}

/// The multiplies that would take as long as one tile does, with its transforms.
double tile_cost(const LayerSpec& spec) {
  constexpr int64_t transform_cost = 900;
  return static_cast<double>(planes * spec.channels * spec.filters +
                             transform_cost * (spec.channels + spec.filters));
}

/// Transforms a region's input once. Then for each panel of filters, it does a matrix product in
/// each plane, and transforms the 36 results into the output.
class Winograd final : public Layer {
 public:
  Winograd(const Context& context, const LayerSpec& spec, const Target& target)
      : Layer(spec),
        set_(*target.kernels),
        dots_(is_float() ? set_.floats : set_.shorts),
        transforms_(is_float() ? set_.winograd.floats : set_.winograd.integers),
        panels_(dots_, spec.filters, spec.channels, planes),
        input_row_bytes_(round_up(panels_.run_units(), dots_.lanes) * kernels::unit_bytes),
        encoding_(is_float() ? kernels::ByteEncoding{} : byte_encoding(spec.input)),
        epilogue_(context, spec, dots_),
        direct_(spec_, panels_, set_) {
    const Key key = panels_.key(spec.weights.constant.key()).with("winograd", spec.weights.info);
    const auto fill = [&](const Context& call, std::span<std::byte> to) {
      const int threads = packing_threads(panels_, target);
      is_float() ? pack_floats(call, threads, to.data()) : pack_integers(call, threads, to.data());
    };
    weights_ = streamed_weights(context, key, kept_taps_at(panels_.bytes()), fill);
  }

  std::string name() const override {
    return text("winograd {}x{}", std::string_view(dots_.name), dots_.lanes);
  }

  const std::byte* bias() const override { return epilogue_.params().bias; }

  Range channels_of(Range parts) const override { return panels_.filters_of(parts); }

  LayerCosts costs() const override {
    // Transformed tiles should stay in the cache, and be enough to repay streaming the weights.
    const int64_t budget = this_processor().second_cache / 4;
    const int64_t tiles = std::clamp<int64_t>(budget / (planes * input_row_bytes_), 24, 32);
    const auto all_tiles = static_cast<double>(tiles_over(spec_.rows.output, spec_.columns.output));
    return {.cycles = all_tiles * tile_cost(spec_) / (dots_.lanes * dots_.numbers_per_unit),
            .weight_bytes = panels_.bytes(),
            .parts = panels_.count(),
            .pixels = tiles * tile_side * tile_side,
            .line_grain = tile_side,
            .column_grain = tile_side};
  }

  uint64_t scratch_bytes(int64_t lines, int64_t columns) const override {
    const int64_t tiles = tiles_over(lines, columns);
    const uint64_t transformed =
        planes * (plane_bytes(tiles, input_row_bytes_) + plane_bytes(tiles, sum_row_bytes()));
    if (!is_float()) return transformed;
    return transformed + whole_lines(tiles) + whole_lines(spec_.depth() * sum_row_bytes());
  }

  void compute(const LayerOperands& operands, const Region& region,
               std::byte* scratch) const override {
    const int64_t tiles = tiles_over(region.lines.count, region.columns.count);
    const Planes inputs{scratch, plane_bytes(tiles, input_row_bytes_), input_row_bytes_};
    const Planes sums{scratch + planes * inputs.plane_stride, plane_bytes(tiles, sum_row_bytes()),
                      sum_row_bytes()};
    std::byte* const rest = sums.data + planes * sums.plane_stride;
    const std::span spoilt(reinterpret_cast<bool*>(rest), is_float() ? tiles : 0);
    if (!region.repeats_pixels) {
      transform_input(operands.input, region, inputs);
      if (is_float()) gather_spoilt_tiles(operands.input, region, inputs, spoilt);
    }
    const int64_t direct_tiles = std::ranges::count(spoilt, true);
    for (int64_t index = region.parts.first; index < region.parts.end(); ++index) {
      const Panels::Panel panel = panels_[index];
      if (direct_tiles < tiles) multiply(inputs, tiles, panel, sums);
      if (direct_tiles == 0) {
        transform_output(sums, operands, region, panel.filters);
        continue;
      }
      auto* plain = reinterpret_cast<float*>(rest + whole_lines(tiles));
      restore_taps(panel, plain);
      for (int64_t tile = 0; tile < tiles; ++tile) {
        const Region part = tile_of(region, tile);
        if (spoilt[tile]) {
          compute_directly(from_tile(inputs, tile), plain, operands, part, panel.filters);
        } else {
          transform_output(from_tile(sums, tile), operands, part, panel.filters);
        }
      }
    }
  }

 private:
  using Planes = kernels::Winograd::Planes;

  static Planes from_tile(Planes all, int64_t tile) {
    all.data += tile * all.tile_stride;
    return all;
  }

  static Region tile_of(const Region& region, int64_t tile) {
    const auto part = [](Range whole, int64_t index) {
      const int64_t first = whole.first + index * tile_side;
      return Range{first, std::min(tile_side, whole.end() - first)};
    };
    const int64_t across = tiles_over(1, region.columns.count);
    return {part(region.lines, tile / across), part(region.columns, tile % across), region.parts};
  }

  /// The taps that float layers keep come after all the panels, and in the same order.
  int64_t kept_taps_at(int64_t panel_offset) const {
    return panels_.bytes() + (is_float() ? panel_offset / planes * DirectTiles::kept_taps : 0);
  }

  bool is_float() const { return spec_.input.type == DataType::float32; }
  int64_t sum_row_bytes() const { return panels_.width() * kernels::unit_bytes; }

  /// An odd number of cache lines, so that a tile's 36 rows don't all fall in one set.
  static int64_t plane_bytes(int64_t tiles, int64_t row_bytes) {
    return static_cast<int64_t>(whole_lines(tiles * row_bytes) | buffer_alignment);
  }

  void pack_floats(const Context& context, int threads, std::byte* to) const {
    const Buffer source = spec_.weights.constant.get(context);
    const int64_t filter_bytes = spec_.depth() * kernels::unit_bytes;
    const int64_t plain_size = spec_.depth() * panels_.width();
    std::vector<float> plains = context.workspace<float>(threads * plain_size);
    parallel_for(context, threads, panels_.count(), [&](int64_t index, int worker) {
      const Panels::Panel panel = panels_[index];
      const int64_t count = panel.bytes / (planes * kernels::unit_bytes);
      float* plain = &plains[worker * plain_size];
      if (panel.filters.count < panels_.width()) std::fill_n(plain, plain_size, 0.0F);
      set_.moves.transpose({&source.bytes[panel.filters.first * filter_bytes], filter_bytes,
                            bytes_of(plain), count / spec_.channels * kernels::unit_bytes,
                            panel.filters.count, spec_.depth()});
      set_.winograd.float_weights(plain, count, reinterpret_cast<float*>(to + panel.offset));
      DirectTiles::keep_taps(plain, count,
                             reinterpret_cast<float*>(to + kept_taps_at(panel.offset)));
    });
  }

  void pack_integers(const Context& context, int threads, std::byte* to) const {
    const Buffer source = spec_.weights.constant.get(context);
    const int64_t channels = spec_.channels;
    const int64_t padded = input_row_bytes_ / 2;
    // A cache line more keeps the filters of a panel out of each other's sets.
    const WeightStrides strides{planes * padded + int64_t{buffer_alignment / 2}, padded};
    const int64_t share = tap_count * padded + panels_.width() * strides.filter;
    std::vector<int16_t> rows = context.workspace<int16_t>(threads * share);
    const uint8_t flip = spec_.weights.info.type == DataType::int8 ? 0x80 : 0;
    parallel_for(context, threads, panels_.count(), [&](int64_t index, int worker) {
      int16_t* const plain = &rows[worker * share];
      int16_t* const transformed = plain + tap_count * padded;
      const Panels::Panel panel = panels_[index];
      for (int64_t i = 0; i < panel.filters.count; ++i) {
        const int64_t filter = panel.filters.first + i;
        const auto zero_point =
            static_cast<uint8_t>(signed_zero_point(spec_.weights.info, filter) + 128);
        dots_.stage({&source.bytes[filter * spec_.depth()],
                     channels,
                     bytes_of(plain),
                     2 * padded,
                     tap_count,
                     channels,
                     {flip, zero_point}});
        set_.winograd.integer_weights(plain, padded, transformed + i * strides.filter);
      }
      panels_.pack_shorts(panel, transformed, strides, set_.moves, to + panel.offset);
    });
  }

  void transform_input(const Image& image, const Region& region, Planes to) const {
    kernels::Winograd::Input input{.width = spec_.columns.input,
                                   .pixel_stride = image.pixel_stride,
                                   .channels = spec_.channels,
                                   .origin = spec_.columns.origin(region.columns.first),
                                   .tiles = tiles_over(1, region.columns.count),
                                   .encoding = encoding_};
    for (int64_t line = region.lines.first; line < region.lines.end(); line += tile_side) {
      for (int row = 0; row < kernels::Winograd::inputs; ++row) {
        const int64_t y = spec_.rows.origin(line) + row;
        input.lines[row] = y >= 0 && y < spec_.rows.input ? image.at(y, 0) : nullptr;
      }
      transforms_.input(input, to);
      to.data += input.tiles * to.tile_stride;
    }
  }

  void gather_spoilt_tiles(const Image& image, const Region& region, const Planes& inputs,
                           std::span<bool> spoilt) const {
    std::ranges::fill(spoilt, false);
    if (!direct_.may_be_spoilt(inputs, std::ssize(spoilt))) return;
    for (int64_t tile = 0; tile < std::ssize(spoilt); ++tile) {
      const Region part = tile_of(region, tile);
      const Planes own = from_tile(inputs, tile);
      spoilt[tile] = direct_.is_spoilt(own, image, part.lines.first, part.columns.first);
      if (spoilt[tile]) direct_.gather(image, part.lines.first, part.columns.first, own);
    }
  }

  void restore_taps(const Panels::Panel& panel, float* to) const {
    const auto at = [&](int64_t offset) {
      return reinterpret_cast<const float*>(weights_.bytes.data() + offset);
    };
    DirectTiles::restore_taps(at(panel.offset), at(kept_taps_at(panel.offset)),
                              panel.bytes / (planes * kernels::unit_bytes), to);
  }

  void compute_directly(const Planes& gathered, const float* plain, const LayerOperands& operands,
                        const Region& tile, Range filters) const {
    for (int64_t line = 0; line < tile.lines.count; ++line) {
      direct_.multiply(gathered, line, tile.columns.count, plain,
                       results(operands, tile.lines.first + line, tile.columns.first, filters),
                       epilogue_.params(operands));
    }
  }

  void multiply(const Planes& inputs, int64_t tiles, const Panels::Panel& panel,
                const Planes& sums) const {
    const kernels::Run run{0, panels_.run_units()};
    const int64_t bytes = panel.bytes / planes;
    kernels::Gemm gemm{
        .input = inputs.data,
        .rows = tiles,
        .stride = inputs.tile_stride,
        .runs = &run,
        .run_count = 1,
        .weights = weights_.bytes.data() + panel.offset,
        .upcoming_bytes = bytes,
        .results = {sums.data, sums.tile_stride, 0, round_up(panel.filters.count, dots_.lanes)}};
    for (int plane = 0; plane < planes; ++plane) {
      gemm.upcoming = gemm.weights + bytes;
      dots_.gemm(gemm, {});
      gemm.input += inputs.plane_stride;
      gemm.weights += bytes;
      gemm.results.data += sums.plane_stride;
    }
  }

  void transform_output(Planes sums, const LayerOperands& operands, const Region& region,
                        Range filters) const {
    kernels::Winograd::Output output{.pixels = region.columns.count};
    for (int64_t line = region.lines.first; line < region.lines.end(); line += tile_side) {
      output.line_count = std::min(tile_side, region.lines.end() - line);
      for (int64_t row = 0; row < output.line_count; ++row) {
        output.lines[row] = results(operands, line + row, region.columns.first, filters);
      }
      transforms_.output(sums, output, epilogue_.params(operands));
      sums.data += tiles_over(1, region.columns.count) * sums.tile_stride;
    }
  }

  const kernels::Kernels& set_;
  const kernels::DotKernels& dots_;
  const kernels::Winograd::Transforms& transforms_;
  Panels panels_;
  int64_t input_row_bytes_;
  kernels::ByteEncoding encoding_;
  Buffer weights_;
  EpilogueTables epilogue_;
  DirectTiles direct_;
};

/// The total of the weights above their zero point, and of those below it.
std::pair<int64_t, int64_t> totals_by_sign(std::span<const std::byte> weights, uint8_t flip,
                                           uint8_t zero_point) {
  // Loops of a fixed length become vector instructions.
  constexpr size_t together = 128;
  std::pair<int64_t, int64_t> totals;
  const auto add = [&](const std::byte* from, auto count) {
    uint16_t above = 0;
    uint16_t below = 0;
    for (size_t i = 0; i < count; ++i) {
      const uint8_t weight = std::to_integer<uint8_t>(from[i]) ^ flip;
      const uint8_t greater = std::max(weight, zero_point);
      above += static_cast<uint8_t>(greater - zero_point);
      below += static_cast<uint8_t>(greater - weight);
    }
    totals = {totals.first + above, totals.second + below};
  };
  for (; weights.size() >= together; weights = weights.subspan(together))
    add(weights.data(), std::integral_constant<size_t, together>{});
  add(weights.data(), weights.size());
  return totals;
}

/// Whether no input can take a sum past what the transforms give exactly.
bool has_small_sums(const Context& context, const LayerSpec& spec) {
  const Buffer source = spec.weights.constant.get(context);
  const int64_t below = byte_encoding(spec.input).zero_point;
  const int64_t above = 255 - below;
  for (int64_t filter = 0; filter < spec.filters; ++filter) {
    const auto [positive, negative] =
        totals_by_sign(source.bytes.subspan(filter * spec.depth(), spec.depth()),
                       spec.weights.info.type == DataType::int8 ? 0x80 : 0,
                       signed_zero_point(spec.weights.info, filter) + 128);
    const int64_t furthest =
        std::max(positive * above + negative * below, positive * below + negative * above);
    if (furthest >= kernels::Winograd::sum_limit) return false;
  }
  return true;
}

}  // namespace

bool suits_winograd(const Context& context, const LayerSpec& spec, const Target& target) {
  const auto is_plain = [](const Slide& s) {
    return s.size == 3 && s.stride == 1 && s.dilation == 1;
  };
  // Where bytes go four times as fast as the int16 that the transforms give, there is no gain.
  const kernels::Kernels& set = *target.kernels;
  const bool takes_bytes = is_8_bit(spec.input.type) && is_8_bit(spec.weights.info.type) &&
                           (set.bytes == nullptr || set.has_quick_shorts) &&
                           spec.channels >= 2 * set.shorts.lanes;
  if (!target.winograd || !spec.weights.constant ||
      (spec.input.type != DataType::float32 && !takes_bytes) || spec.groups != 1 ||
      !is_plain(spec.rows) || !is_plain(spec.columns)) {
    return false;
  }
  // With fewer tiles than this, the time goes on fetching the weights.
  constexpr int64_t fewest_tiles = 14;
  const int64_t tiles = std::max(tiles_over(spec.rows.output, spec.columns.output), fewest_tiles);
  const bool has_quick_bytes = set.pairs != nullptr || set.bytes != nullptr;
  const double direct = static_cast<double>(spec.pixels()) *
                        static_cast<double>(spec.depth() * spec.filters) /
                        (takes_bytes && has_quick_bytes ? 2 : 1);
  if (static_cast<double>(tiles) * tile_cost(spec) >= 0.85 * direct) return false;
  if (!takes_bytes) return true;
  const Key key = spec.weights.constant.key().with("small sums", spec.weights.info,
                                                   byte_encoding(spec.input).zero_point);
  return recall_fact(context, key, [&] { return has_small_sums(context, spec); });
}

LayerPointer make_winograd(const Context& context, const LayerSpec& spec, const Target& target) {
  return std::make_unique<Winograd>(context, spec, target);
}

}  // namespace ulna::cpu
