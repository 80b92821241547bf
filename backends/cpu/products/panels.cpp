#include "backends/cpu/products/panels.hpp"

#include <array>
#include <cstring>

#include "backends/cpu/products/packing.hpp"
#include "base/half.hpp"
#include "os/processor.hpp"

namespace ulna::cpu {
namespace {

struct Bfloat16Weights {
  const std::byte* data;

  uint16_t operator[](int64_t index) const {
    return to_bfloat16(reinterpret_cast<const float*>(data)[index]).bits;
  }
};

/// 8-bit weights as signed bytes, with their zero point.
struct SignedWeights {
  CenteredWeights centered;
  int32_t filler;
  int32_t operator[](int64_t index) const { return centered[index] + filler; }
};

/// The most numbers of each filter that are converted at once.
constexpr int64_t packing_chunk = 128;
constexpr int64_t most_panel_filters = kernels::DotKernels::max_vectors * 16;

}  // namespace

Panels::Panels(const kernels::DotKernels& dots, int64_t filters, int64_t group_run_length,
               int64_t runs, int64_t groups)
    : dots_(&dots),
      runs_(runs),
      group_run_length_(group_run_length),
      group_filters_(filters / groups) {
  for (int64_t merged = 2; merged * group_filters_ <= dots.lanes; ++merged) {
    if (groups % merged == 0) merged_ = merged;
  }
  blocks_ = groups / merged_;
  filter_bytes_ = runs * packed_units() * kernels::unit_bytes;

  const int64_t vectors = ceil_div(merged_ * group_filters_, dots.lanes);
  int64_t widest = vectors <= dots.widest_panel ? vectors : dots.best_panel;
  // A panel is read again for each tile of rows, so it should stay in the second-level cache.
  const int64_t largest_panel = this_processor().second_cache * 5 / 8;
  while (widest > 2 && widest * dots.lanes * filter_bytes_ > largest_panel) widest /= 2;
  // Even panels, because a narrow last one would be slow.
  width_ = ceil_div(vectors, ceil_div(vectors, widest)) * dots.lanes;
  per_block_ = ceil_div(merged_ * group_filters_, width_);
  block_bytes_ = checked_mul(vectors * dots.lanes, filter_bytes_);
}

Panels::Panel Panels::operator[](int64_t index) const {
  const int64_t block = blocks_ == 1 ? 0 : index / per_block_;
  const int64_t first = (index - block * per_block_) * width_;
  const int64_t block_filters = merged_ * group_filters_;
  const int64_t count = std::min(width_, block_filters - first);
  const int64_t padded = (count + dots_->lanes - 1) & -dots_->lanes;
  return {{block * block_filters + first, count},
          block,
          block * block_bytes_ + first * filter_bytes_,
          padded * filter_bytes_};
}

Key Panels::key(const Key& weights) const {
  return weights.with("panels", dots_->numbers_per_unit, dots_->lanes, dots_->packing, runs_,
                      group_run_length_, group_filters_, merged_, width_);
}

int64_t Panels::packed_units() const {
  using enum kernels::Packing;
  return round_up(run_units(),
                  dots_->packing == unit_pairs || dots_->packing == even_units ? 2 : 1);
}

template <class Number, class Read>
void Panels::pack_each(const Panel& panel, WeightStrides strides, Read read, std::byte* to) const {
  constexpr int64_t per_unit = kernels::unit_bytes / sizeof(Number);
  const int64_t width = panel.bytes / filter_bytes_;
  const int64_t padded_run = packed_units() * per_unit;
  // A step is the numbers that each filter has in one row of the panel.
  const bool split = dots_->packing == kernels::Packing::split_units;
  const bool paired = dots_->packing == kernels::Packing::unit_pairs;
  const uint64_t step = paired ? 2 * per_unit : per_unit;
  const int64_t spacing = split ? dots_->lanes : 1;
  std::memset(to, 0, panel.bytes);
  for (int64_t column = 0; column < panel.filters.count; ++column) {
    const int64_t filter = panel.filters.first + column;
    const auto weights = read(filter);
    const int64_t lane = column % spacing;
    Number* packed = reinterpret_cast<Number*>(to) + (column - lane) * step + lane;
    const auto at = [&](uint64_t i) -> Number& {
      return packed[(i & -step) * width + (i & (step - 1)) * spacing];
    };
    if constexpr (requires { weights.filler; }) {
      for (int64_t i = 0; i < runs_ * padded_run; ++i) at(i) = static_cast<Number>(weights.filler);
    }
    const int64_t start = filter / group_filters_ % merged_ * group_run_length_;
    int64_t source = filter * strides.filter;
    for (int64_t run = 0; run < runs_; ++run) {
      const uint64_t first = run * padded_run + start;
      for (uint64_t i = first; i < first + group_run_length_; ++i, source += strides.depth) {
        at(i) = static_cast<Number>(weights[source]);
      }
    }
  }
}

void Panels::place_units(kernels::Block block, int64_t first, const kernels::Moves& moves) const {
  constexpr int64_t unit = kernels::unit_bytes;
  if (first_packing() == kernels::Packing::units) {
    block.to += first * block.to_stride;
    return moves.transpose(block);
  }
  const int64_t half_vector = dots_->lanes * unit / 2;
  for (int64_t filter = 0; filter < block.rows; ++filter) {
    const std::byte* from = block.from + filter * block.from_stride;
    const int64_t lane = filter % dots_->lanes;
    for (int64_t i = first; i < first + block.columns; ++i, from += unit) {
      if (dots_->packing == kernels::Packing::unit_pairs) {
        std::memcpy(block.to + (i & -2) * block.to_stride + (2 * filter + (i & 1)) * unit, from,
                    unit);
      } else {
        std::byte* to = block.to + i * block.to_stride + filter * unit - lane * unit / 2;
        std::memcpy(to, from, unit / 2);
        std::memcpy(to + half_vector, from + unit / 2, unit / 2);
      }
    }
  }
}

// Weights are converted by the kernel that stages inputs, a chunk of each filter at a time.
void Panels::pack_bytes(const Panel& panel, const TensorInfo& info, const std::byte* weights,
                        WeightStrides strides, const kernels::Moves& moves, std::byte* to) const {
  const int64_t size = kernels::unit_bytes / dots_->numbers_per_unit;
  const int64_t count = panel.filters.count;
  const uint8_t flip = (info.type == DataType::int8) == (size == 2) ? 0x80 : 0;
  const int64_t together = info.quantization.per_channel() ? 1 : count;
  std::array<std::byte, most_panel_filters * packing_chunk> rows;
  std::array<std::byte, most_panel_filters * packing_chunk * 2> numbers;
  const int64_t stride = packing_chunk * size;
  const int64_t row_bytes = panel.bytes / filter_bytes_ * kernels::unit_bytes;
  if (count * filter_bytes_ < panel.bytes || packed_units() > run_units())
    std::memset(to, 0, panel.bytes);

  const auto pack_chunk = [&](int64_t run, int64_t first, int64_t length) {
    const int64_t units = ceil_div(length, dots_->numbers_per_unit);
    const std::byte* from = weights + panel.filters.first * strides.filter +
                            (run * group_run_length_ + first) * strides.depth;
    int64_t from_stride = strides.filter;
    if (strides.depth != 1) {
      moves.transpose_bytes({from, strides.depth, rows.data(), packing_chunk, length, count});
      from = rows.data();
      from_stride = packing_chunk;
    }
    for (int64_t i = 0; i < count; i += together) {
      const int32_t zero_point = signed_zero_point(info, panel.filters.first + i);
      std::byte* const row = &numbers[i * stride];
      dots_->stage({from + i * from_stride,
                    from_stride,
                    row,
                    stride,
                    together,
                    length,
                    {flip, static_cast<uint8_t>(zero_point + 128)}});
      const int64_t room = units * kernels::unit_bytes - length * size;
      for (int64_t j = 0; room > 0 && j < together; ++j)
        std::memset(row + j * stride + length * size, size == 1 ? zero_point : 0, room);
    }
    place_units({numbers.data(), stride, to, row_bytes, count, units},
                run * packed_units() + first / dots_->numbers_per_unit, moves);
  };
  for (int64_t run = 0; run < runs_; ++run) {
    for (int64_t first = 0; first < group_run_length_; first += packing_chunk)
      pack_chunk(run, first, std::min(packing_chunk, group_run_length_ - first));
  }
}

// A few rows at a time are packed as floats, and then converted by the kernel that stages inputs.
void Panels::pack_float16s(const Panel& panel, const std::byte* weights, WeightStrides strides,
                           const kernels::Moves& moves, std::byte* to) const {
  constexpr int64_t chunk = 32;
  constexpr int64_t size = sizeof(float);
  const int64_t width = panel.bytes / filter_bytes_;
  const int64_t count = panel.filters.count;
  std::array<std::byte, chunk * most_panel_filters * size> floats{};
  if (group_run_length_ % 2 != 0) std::memset(to, 0, panel.bytes);
  for (int64_t run = 0; run < runs_; ++run, to += 2 * group_run_length_ * width) {
    for (int64_t first = 0; first < group_run_length_; first += chunk) {
      const int64_t rows = std::min(chunk, group_run_length_ - first);
      const std::byte* from = weights + size * (panel.filters.first * strides.filter +
                                                (run * group_run_length_ + first) * strides.depth);
      if (strides.depth == 1) {
        moves.transpose({from, strides.filter * size, floats.data(), width * size, count, rows});
      } else {
        moves.copy({from, strides.depth * size, floats.data(), width * size, rows, count * size});
      }
      dots_->stage({.from = floats.data(),
                    .to = to + 2 * first * width,
                    .rows = 1,
                    .columns = rows * width});
    }
  }
}

void Panels::swap_pairs(const Panel& panel, std::byte* to) const {
  // For one vector of filters: the two pairs of each filter's unit, for up to four units.
  using Units = std::array<std::array<uint16_t, 8>, 4>;
  constexpr int64_t vector_bytes = sizeof(Units::value_type);
  const int64_t row_bytes = panel.bytes / filter_bytes_ * kernels::unit_bytes;
  const auto reorder = [&](int count, auto pick) {
    for (std::byte* vector = to; vector != to + row_bytes; vector += vector_bytes) {
      Units units;
      for (int i = 0; i < count; ++i) std::memcpy(&units[i], vector + i * row_bytes, vector_bytes);
      for (int row = 0; row < count; ++row) {
        auto* const pairs = reinterpret_cast<uint16_t*>(vector + row * row_bytes);
        for (int i = 0; i < 8; ++i) pairs[i] = pick(units, row, i / 4, i % 4);
      }
    }
    to += count * row_bytes;
  };
  for (int64_t run = 0; run < runs_; ++run) {
    for (int64_t i = 0; i < run_units() / 4; ++i) {
      reorder(4, [](const Units& units, int row, int half, int filter) {
        const int pair = filter ^ row ^ row / 2;
        return units[2 * half + pair / 2][2 * filter + pair % 2];
      });
    }
    reorder(static_cast<int>(run_units() % 4),
            [](const Units& units, int row, int half, int filter) {
              return units[row][2 * filter + half];
            });
  }
}

kernels::Packing Panels::first_packing() const {
  using enum kernels::Packing;
  return dots_->packing == swapped_pairs || dots_->packing == even_units ? units : dots_->packing;
}

void Panels::pack(const Panel& panel, const TensorInfo& info, const std::byte* weights,
                  WeightStrides strides, const kernels::Moves& moves, std::byte* to) const {
  if (dots_->packing == kernels::Packing::numbers)
    return pack_float16s(panel, weights, strides, moves, to);
  pack_first(panel, info, weights, strides, moves, to);
  if (dots_->packing == kernels::Packing::swapped_pairs) swap_pairs(panel, to);
}

void Panels::pack_first(const Panel& panel, const TensorInfo& info, const std::byte* weights,
                        WeightStrides strides, const kernels::Moves& moves, std::byte* to) const {
  const int64_t size = kernels::unit_bytes / dots_->numbers_per_unit;
  const bool floats = info.type == DataType::float32;
  const bool as_stored = floats ? size == 4 : size == 1 && info.type == DataType::int8;
  const bool whole_units = group_run_length_ == packed_units() * dots_->numbers_per_unit &&
                           first_packing() == kernels::Packing::units;
  if (as_stored && whole_units && merged_ == 1 && (floats || strides.depth == 1)) {
    const int64_t units = filter_bytes_ / kernels::unit_bytes;
    const int64_t count = panel.filters.count;
    const int64_t stride = panel.bytes / units;
    if (count * filter_bytes_ < panel.bytes) std::memset(to, 0, panel.bytes);
    const std::byte* from = weights + panel.filters.first * strides.filter * size;
    if (strides.depth == 1) {
      return moves.transpose({from, strides.filter * size, to, stride, count, units});
    }
    return moves.copy({from, strides.depth * size, to, stride, units, count * size});
  }

  if (!floats && merged_ == 1) return pack_bytes(panel, info, weights, strides, moves, to);

  const auto centered = [&](int64_t filter) { return CenteredWeights(info, weights, filter); };
  if (floats && size == 2) {
    pack_each<uint16_t>(panel, strides, [&](int64_t) { return Bfloat16Weights{weights}; }, to);
  } else if (floats) {
    const auto plain = [&](int64_t) { return reinterpret_cast<const float*>(weights); };
    pack_each<float>(panel, strides, plain, to);
  } else if (size == 1) {
    const auto as_signed = [&](int64_t filter) {
      return SignedWeights{centered(filter), signed_zero_point(info, filter)};
    };
    pack_each<int8_t>(panel, strides, as_signed, to);
  } else {
    pack_each<int16_t>(panel, strides, centered, to);
  }
}

void Panels::flip_signs(int64_t index, std::byte* packed) const {
  const Panel panel = (*this)[index];
  std::byte* const bytes = packed + panel.offset;
  dots_->stage(
      {.from = bytes, .to = bytes, .rows = 1, .columns = panel.bytes, .encoding = {.flip = 0x80}});
}

void Panels::pack_shorts(const Panel& panel, const int16_t* numbers, WeightStrides strides,
                         const kernels::Moves& moves, std::byte* to) const {
  const int64_t count = panel.filters.count;
  const int64_t row_bytes = panel.bytes / filter_bytes_ * kernels::unit_bytes;
  if (count * filter_bytes_ < panel.bytes) std::memset(to, 0, panel.bytes);
  for (int64_t run = 0; run < runs_; ++run) {
    place_units({bytes_of(numbers + run * strides.depth), 2 * strides.filter, to, row_bytes, count,
                 run_units()},
                run * packed_units(), moves);
  }
}

void Panels::multiply(const std::byte* input, int64_t stride, int64_t rows, const std::byte* packed,
                      const kernels::Results& results) const {
  const kernels::Run run{0, run_units()};
  kernels::Gemm gemm{.input = input, .rows = rows, .stride = stride, .runs = &run, .run_count = 1};
  for (int64_t i = 0; i < count(); ++i) {
    const Panel panel = (*this)[i];
    const int64_t offset = panel.filters.first * kernels::unit_bytes;
    gemm.weights = packed + panel.offset;
    gemm.results = results;
    gemm.results.data += offset;
    gemm.results.columns = panel.filters.count;
    if (results.residual != nullptr) {
      gemm.results.residual += offset;
      gemm.results.residual_columns = panel.filters.count;
    }
    dots_->gemm(gemm, {});
  }
}

int packing_threads(const Panels& panels, const Target& target) {
  return target.threads_for(static_cast<double>(panels.bytes()) / 16);
}

Buffer packed_weights(const Context& context, const HeldWeights& weights, WeightStrides strides,
                      const Panels& panels, const Target& target, bool as_unsigned) {
  const auto fill = [&](const Context& call, std::span<std::byte> packed) {
    const std::byte* source = weights.read(call);
    parallel_for(call, packing_threads(panels, target), panels.count(), [&](int64_t i, int) {
      panels.pack(i, weights.info, source, strides, target.kernels->moves, packed.data());
      if (as_unsigned) panels.flip_signs(i, packed.data());
    });
  };
  const Key key = panels.key(weights.constant.key())
                      .with(weights.info, strides.filter, strides.depth, as_unsigned);
  return streamed_weights(context, key, panels.bytes(), fill);
}

}  // namespace ulna::cpu
