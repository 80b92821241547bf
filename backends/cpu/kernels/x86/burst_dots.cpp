#include "backends/cpu/kernels/bursts.hpp"
#include "backends/cpu/kernels/generic/dot_table.hpp"

namespace ulna::kernels::ULNA_ISA {
namespace {

constexpr int burst_vectors = 2;
constexpr int burst_rows = ByBroadcast::tile_rows(burst_vectors);

/// The sums of a tile's present burst, which take all the registers.
template <int Rows, int Vectors>
class BurstSums {
 public:
  /// Multiplies one unit of each row, and moves `weights` past theirs.
  template <bool Starts>
  ULNA_INLINE void add(const std::byte* const (&rows)[Rows], int64_t offset,
                       const std::byte*& weights) {
    Bytes factors[Vectors];
    ULNA_UNROLL
    for (int v = 0; v < Vectors; ++v, weights += vector_bytes) factors[v] = load<Bytes>(weights);
    ULNA_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const auto input = as<Bytes>(broadcast_unit(rows[r] + offset));
      ULNA_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        sums_[r][v] = Starts ? multiply_byte_pairs(input, factors[v])
                             : dot_nibbles(sums_[r][v], input, factors[v]);
        keep_in_register(sums_[r][v]);
      }
    }
  }

  /// `totals` has `burst_vectors` for each row.
  ULNA_INLINE void widen_into(Ints* totals) const {
    ULNA_UNROLL
    for (int i = 0; i < Rows * Vectors; ++i) {
      Ints& total = totals[i / Vectors * burst_vectors + i % Vectors];
      total = as<Ints>(as<Words>(total) + as<Words>(total_of(sums_[i / Vectors][i % Vectors])));
    }
  }

 private:
  Shorts sums_[Rows][Vectors]{};
};

/// Adds all the products but the spills. `Units` is 0 unless each burst is unrolled.
template <int Rows, int Vectors, int Units>
[[gnu::noinline, gnu::flatten]] void add_bursts(const Gemm& gemm, const std::byte* const* starts,
                                                Progress& progress, Ints* totals) {
  const int64_t units = Units > 0 ? Units : gemm.bursts->units;
  const std::byte* rows[Rows];
  ULNA_UNROLL
  for (int r = 0; r < Rows; ++r) rows[r] = starts[r];
  const std::byte* weights = gemm.weights;
  const std::byte* upcoming = progress.upcoming;
  const int64_t upcoming_step = progress.upcoming_step;
  // A short tile would wait for each total to come back from memory, and has registers to spare.
  constexpr int kept = Rows <= 2 ? Rows * burst_vectors : 0;
  Ints in_registers[greatest(kept, 1)]{};
  for (const Run* run = gemm.runs; run != gemm.runs + gemm.run_count; ++run) {
    const int64_t stop = run->offset + (run->units - units) * unit_bytes;
    int64_t offset = run->offset;
    for (; offset <= stop; offset += units * unit_bytes) {
      BurstSums<Rows, Vectors> sums;
      const auto add = [&]<bool Starts>(int64_t unit) {
        sums.template add<Starts>(rows, offset + unit * unit_bytes, weights);
        __builtin_prefetch(upcoming, 0, 2);
        upcoming += upcoming_step;
      };
      add.template operator()<true>(0);
      if constexpr (Units > 0) {
        ULNA_UNROLL
        for (int unit = 1; unit < Units; ++unit) add.template operator()<false>(unit);
      } else {
        for (int64_t unit = 1; unit < units; ++unit) add.template operator()<false>(unit);
      }
      sums.widen_into(kept > 0 ? in_registers : totals);
    }
    weights += (stop + units * unit_bytes - offset) * Vectors * lanes;
  }
  ULNA_UNROLL
  for (int i = 0; i < kept; ++i)
    totals[i] = as<Ints>(as<Words>(totals[i]) + as<Words>(in_registers[i]));
  progress.upcoming = upcoming;
}

template <int Rows>
[[gnu::noinline, gnu::flatten]] void add_spills(const Gemm& gemm, const std::byte* const* starts,
                                                Ints* totals) {
  const Bursts bursts = *gemm.bursts;
  const Run* const runs = gemm.runs;
  const std::byte* rows[Rows];
  ULNA_UNROLL
  for (int r = 0; r < Rows; ++r) rows[r] = starts[r];
  const std::byte* weights = bursts.spilt_weights;
  for (const Spill* spill = bursts.spills; spill != bursts.spills + bursts.spill_count; ++spill) {
    BurstSums<Rows, 1> sums;
    sums.template add<true>(rows, runs[spill->run].offset + spill->unit * unit_bytes, weights);
    sums.widen_into(totals + spill->vector);
  }
}

template <int Rows, int Vectors = burst_vectors>
ULNA_INLINE void add_products(const Gemm& gemm, const std::byte* const* rows, Progress& progress,
                              Ints* totals) {
  auto add = add_bursts<Rows, Vectors, 0>;
  if constexpr (Vectors == burst_vectors && Rows != 2) {
    if (gemm.bursts->units == 2) add = add_bursts<Rows, Vectors, 2>;
    if (gemm.bursts->units == 3) add = add_bursts<Rows, Vectors, 3>;
  }
  if constexpr (Vectors == burst_vectors && Rows == burst_rows) {
    if (gemm.bursts->units == 4) add = add_bursts<Rows, Vectors, 4>;
  }
  add(gemm, rows, progress, totals);
  if (gemm.bursts->spill_count > 0) add_spills<Rows>(gemm, rows, totals);
}

void burst_gemm(const Gemm& gemm, const EpilogueParams& epilogue) {
  using Column = Tile<Ints, burst_rows, 1>;
  const int64_t columns = gemm.results.columns;
  Progress progress = Progress::start(gemm, (gemm.rows + burst_rows - 1) / burst_rows);
  for (; progress.row < gemm.rows; progress.row += burst_rows) {
    const int64_t count = gemm.rows - progress.row;
    const std::byte* rows[burst_rows];
    Ints totals[burst_rows * burst_vectors];
    progress.next_rows(gemm, count, rows);
    for (int64_t v = 0; v * lanes < columns; ++v) {
      const Ints bias = Column(epilogue, gemm.results, v * lanes).at(0, 0);
      ULNA_UNROLL
      for (int r = 0; r < burst_rows; ++r) totals[r * burst_vectors + v] = bias;
    }
    if (columns <= lanes) {
      add_products<burst_rows, 1>(gemm, rows, progress, totals);
    } else if (count > 4) {
      add_products<burst_rows>(gemm, rows, progress, totals);
    } else if (count > 2) {
      add_products<4>(gemm, rows, progress, totals);
    } else {
      count == 2 ? add_products<2>(gemm, rows, progress, totals)
                 : add_products<1>(gemm, rows, progress, totals);
    }
    finish_sums<Ints>({reinterpret_cast<const std::byte*>(totals), burst_vectors * vector_bytes,
                       progress.row, least<int64_t>(count, burst_rows), 0, columns},
                      gemm.results, epilogue);
  }
}

/// A vector of weights, as the first and the second of each two that share 16 bits.
struct WeightPairs {
  Shorts halves[2];

  ULNA_INLINE static WeightPairs centered(const std::byte* from, Shorts zero_points) {
    const auto bits = load<Shorts>(from);
    return {{(((bits & 0xFF) ^ 0x80) - 0x80) - zero_points, (bits >> 8) - zero_points}};
  }
  ULNA_INLINE Shorts bytes() const { return (halves[0] & 0xFF) | halves[1] * 256; }
  ULNA_INLINE bool any() const {
    const auto bits = as<Ints>(halves[0] | halves[1]);
    return any_greater(as<Floats>((bits != 0) & as<Ints>(floats(1))), Floats{});
  }
};

/// How much more weight of each sign a burst's sums can meet.
class BurstRoom {
 public:
  /// Moves out of `weights` as much as there is room for.
  ULNA_INLINE WeightPairs take(WeightPairs& weights) {
    WeightPairs taken{};
    ULNA_UNROLL
    for (int i = 0; i < 2; ++i) {
      const Shorts most = least(above_, splat<Shorts>(INT8_MAX));
      taken.halves[i] = least(greatest(weights.halves[i], below_), most);
      above_ -= greatest(taken.halves[i], Shorts{});
      below_ -= least(taken.halves[i], Shorts{});
      weights.halves[i] -= taken.halves[i];
    }
    return taken;
  }

 private:
  static constexpr int limit = INT16_MAX / UINT8_MAX;
  Shorts above_ = splat<Shorts>(limit);
  Shorts below_ = splat<Shorts>(-limit);
};

int64_t split_run(const Splitting& call, Spill place, int64_t count) {
  const auto zeros = load<Words>(call.zero_points + place.vector * lanes);
  const auto zero_points = as<Shorts>((zeros & 0xFFFF) | zeros << 16);
  const int64_t stride = call.vectors * vector_bytes;
  const int64_t whole = call.run_units / call.burst_units * call.burst_units;
  std::byte* at = call.panel + place.run * call.run_units * stride + place.vector * vector_bytes;
  BurstRoom room;
  for (int64_t burst_end = 0; place.unit < call.run_units; ++place.unit, at += stride) {
    if (place.unit == burst_end) {
      room = {};
      burst_end += call.burst_units;
    }
    WeightPairs rest = WeightPairs::centered(at, zero_points);
    const WeightPairs kept = place.unit < whole ? room.take(rest) : WeightPairs{};
    if (call.spills != nullptr) store(at, kept.bytes());
    for (; rest.any(); ++count) {
      const WeightPairs spilt = BurstRoom().take(rest);
      if (call.spills == nullptr) continue;
      call.spills[count] = place;
      store(call.spilt_weights + count * vector_bytes, spilt.bytes());
    }
  }
  return count;
}

int64_t split_panel(const Splitting& call) {
  int64_t count = 0;
  for (int32_t run = 0; run < call.runs; ++run) {
    for (int32_t vector = 0; vector < call.vectors; ++vector) {
      count = split_run(call, {.run = run, .vector = vector}, count);
    }
  }
  return count;
}

}  // namespace

const BurstKernels bursts{.dots = {.name = "i8 burst",
                                   .numbers_per_unit = 4,
                                   .lanes = lanes,
                                   .widest_panel = burst_vectors,
                                   .best_panel = burst_vectors,
                                   .tile_rows = {burst_rows, burst_rows},
                                   .packing = Packing::units,
                                   .gemm = burst_gemm,
                                   .stage = stage<ByteStaging>},
                          .split = split_panel};

}  // namespace ulna::kernels::ULNA_ISA
