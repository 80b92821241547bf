#include "backends/cpu/kernels/gathered.hpp"
#include "backends/cpu/kernels/generic/dot_table.hpp"
#include "backends/cpu/kernels/simd/x86.hpp"

namespace ulna::kernels::ULNA_ISA {
namespace {

using Pairs [[gnu::vector_size(vector_bytes)]] = uint16_t;

constexpr int tile_rows = vector_registers / 4;
constexpr int tile_vectors = 2;
/// The centre of numbers whose signs are split.
constexpr uint8_t middle = 128;

// ---- Gathering ----

ULNA_INLINE uint32_t sum_of_lanes(Words x) {
  const auto add = [](Floats a, Floats b) { return as<Floats>(as<Words>(a) + as<Words>(b)); };
  return as<Words>(fold_lanes(as<Floats>(x), add))[0];
}

/// For each burst, twice over: the totals of the numbers that share each 16 bits.
ULNA_INLINE Shorts burst_totals(Bytes sizes) {
  const Shorts pairs = multiply_byte_pairs(sizes, splat<Bytes>(1));
  return pairs + as<Shorts>(shuffle<[](int lane) { return lane ^ 1; }>(as<Ints>(pairs), Ints{}));
}

/// Walks the vectors of one row after another. Beyond its end, a run reads as the centre.
class RowReader {
 public:
  ULNA_INLINE RowReader(const Gemm& gemm, uint8_t center)
      : gemm_(gemm),
        progress_(Progress::start(gemm, 0)),
        length_(gemm.runs[0].units * unit_bytes - gemm.spare_bytes),
        last_((length_ - 1) / vector_bytes * vector_bytes),
        center_(splat<Bytes>(center)) {
    for (int i = 0; i < length_ - last_; ++i) kept_[i] = 0xFF;
  }

  /// Calls `visit(offset, bytes)`, with the offset in the gathered row.
  template <class Visit>
  ULNA_INLINE void next(Visit visit) {
    const std::byte* const row = progress_.next_row(gemm_);
    int64_t start = 0;
    for (const Run* run = gemm_.runs; run != gemm_.runs + gemm_.run_count; ++run) {
      const std::byte* const from = row + run->offset;
      for (int64_t i = 0; i < last_; i += vector_bytes) visit(start + i, load<Bytes>(from + i));
      visit(start + last_, (load<Bytes>(from + last_) & kept_) | (center_ & ~kept_));
      start += (length_ + burst_bytes - 1) & -burst_bytes;
    }
  }

 private:
  const Gemm gemm_;
  Progress progress_;
  int64_t length_;
  int64_t last_;
  Bytes center_;
  Bytes kept_{};
};

/// False if there are too many spills.
template <bool IsSigned>
[[gnu::noinline, gnu::flatten]] bool gather_bursts(const Gemm& gemm, const GatheredRows& shared) {
  const GatheredRows to = shared;
  const auto center = splat<Bytes>(to.center);
  RowReader reader(gemm, to.center);
  int32_t spills = 0;
  for (int64_t row = 0; row < gemm.rows; ++row) {
    std::byte* const numbers = to.numbers + row * to.bytes;
    const int32_t first_spill = spills;
    Words totals{};
    reader.next([&](int64_t offset, Bytes bytes) {
      const Bytes above = IsSigned ? greatest(bytes, center) - center : bytes;
      const Bytes below = IsSigned ? greatest(bytes, center) - bytes : Bytes{};
      totals += IsSigned ? sum_eights(above) - sum_eights(below) : sum_eights(bytes);
      store(numbers + offset, above - below);
      uint64_t too_large =
          IsSigned ? eights_above(greatest(burst_totals(above), burst_totals(below)), INT8_MAX)
                   : eights_above(burst_totals(bytes), 256);
      for (; too_large != 0; too_large &= too_large - 1) [[unlikely]] {
        const int place = __builtin_ctzll(too_large);
        const auto zero = static_cast<int16_t>(to.center);
        const Shorts halves[] = {as<Shorts>(as<Pairs>(bytes) & 0xFF) - zero,
                                 as<Shorts>(as<Pairs>(bytes) >> 8) - zero};
        GatheredRows::Spill& spill = to.spills[spills++];
        spill.burst = static_cast<int32_t>(offset / burst_bytes + place);
        store(spill.even, as<Longs>(halves[0])[place]);
        store(spill.odd, as<Longs>(halves[1])[place]);
        store(numbers + offset + place * burst_bytes, uint64_t{0});
      }
    });
    // Rows are much alike, so there is no need to see them all.
    if (spills > to.most_spills || spills * gemm.rows > 2 * to.most_spills * (row + 4))
      return false;
    const uint32_t total = sum_of_lanes(totals);
    to.rows[row] = {static_cast<int32_t>(IsSigned ? -total * middle : 0),
                    static_cast<int32_t>(total), first_spill};
  }
  to.rows[gemm.rows].first_spill = spills;
  return true;
}

[[gnu::noinline, gnu::flatten]] void gather_split_signs(const Gemm& gemm,
                                                        const GatheredRows& shared) {
  const GatheredRows to = shared;
  const auto center = splat<Bytes>(middle);
  // This also undoes the flip that unsigned weights have had.
  const auto flip = splat<Bytes>(to.center > 0 ? 0x80 : 0);
  RowReader reader(gemm, middle);
  for (int64_t row = 0; row < gemm.rows; ++row) {
    Words positives{};
    Words negatives{};
    reader.next([&](int64_t offset, Bytes bytes) {
      const Bytes above = greatest(bytes, center) - center;
      const Bytes below = greatest(bytes, center) - bytes;
      positives += sum_eights(above);
      negatives += sum_eights(below);
      store(to.numbers + row * to.bytes + offset, above | below);
      store(to.signs + row * to.bytes + offset, as<Bytes>(bytes < center) ^ flip);
    });
    // The complement of a weight is one less than its negative.
    to.rows[row] = {static_cast<int32_t>(sum_of_lanes(negatives)),
                    static_cast<int32_t>(sum_of_lanes(positives - negatives))};
  }
}

void gather(const Gemm& gemm, GatheredRows& to) {
  to.has_split_signs = !(to.center > 0 ? gather_bursts<true> : gather_bursts<false>)(gemm, to);
  if (to.has_split_signs) gather_split_signs(gemm, to);
}

// ---- Multiplying ----

enum class Numbers : uint8_t { above_zero, centered, split_signs };

ULNA_INLINE Ints plus(Ints a, Ints b) {
  return as<Ints>(as<Words>(a) + as<Words>(b));
}

ULNA_INLINE Bytes broadcast_bytes(const std::byte* unit) {
  return as<Bytes>(broadcast_unit(unit));
}

/// What all the rows of a panel start from.
template <Numbers Kind, int Vectors>
ULNA_INLINE Tile<Ints, 1, Vectors> starts_of(const GatheredRows& input, const Results& results,
                                             const EpilogueParams& epilogue) {
  const uint32_t center = Kind == Numbers::split_signs ? middle : input.center;
  Tile<Ints, 1, Vectors> starts(epilogue, results, 0);
  for (int v = 0; v < Vectors; ++v) {
    const auto sums = load<Words>(epilogue.weight_sums + results.channel + v * lanes);
    starts.at(0, v) = plus(starts.at(0, v), as<Ints>(sums * center));
  }
  return starts;
}

template <Numbers Kind, int Rows, int Vectors>
ULNA_INLINE void start_tile(Tile<Ints, Rows, Vectors>& tile, Tile<Ints, 1, Vectors>& starts,
                            const GatheredRows::Row* rows) {
  int32_t totals[Rows];
  ULNA_UNROLL
  for (int r = 0; r < Rows; ++r) {
    totals[r] = rows[r].total;
    const Ints shortfall =
        Kind == Numbers::above_zero ? Ints{} : broadcast_unit(&rows[r].shortfall);
    ULNA_UNROLL
    for (int v = 0; v < Vectors; ++v) tile.at(r, v) = plus(starts.at(0, v), shortfall);
  }
  if (tile.epilogue().weight_offsets != nullptr) tile.add_weight_offsets(totals);
  tile.settle();
}

/// These come last, when their weights are in the cache.
template <Numbers Kind, int Rows, int Vectors>
ULNA_INLINE void add_spills(Tile<Ints, Rows, Vectors>& tile, const GatheredRows::Row* rows,
                            const GatheredRows::Spill* spills, const std::byte* panel) {
  using Wide = std::conditional_t<Kind == Numbers::centered, Pairs, Shorts>;
  tile.settle();
  if (Kind == Numbers::split_signs || rows[0].first_spill == rows[Rows].first_spill) return;
  ULNA_UNROLL
  for (int r = 0; r < Rows; ++r) {
    for (int32_t i = rows[r].first_spill; i < rows[r + 1].first_spill; ++i) {
      const std::byte* weights = panel + int64_t{spills[i].burst} * 2 * Vectors * vector_bytes;
      ULNA_UNROLL
      for (int j = 0; j < 2 * Vectors; ++j, weights += vector_bytes) {
        const auto both = load<Pairs>(weights);
        Ints& sum = tile.at(r, j % Vectors);
        const int unit = j / Vectors;
        sum = dot_shorts(sum, broadcast_unit(&spills[i].even[2 * unit]),
                         as<Ints>(as<Wide>(both << 8) >> 8));
        sum = dot_shorts(sum, broadcast_unit(&spills[i].odd[2 * unit]),
                         as<Ints>(as<Wide>(both) >> 8));
      }
    }
  }
}

/// Adds one burst of each row.
template <Numbers Kind, int Rows, int Vectors>
ULNA_INLINE void add_burst(Tile<Ints, Rows, Vectors>& tile, const std::byte* const (&rows)[Rows],
                           int64_t offset, int64_t signs, const std::byte* weights) {
  const auto factors_of = [&](int unit, int v) {
    auto factors = load<Bytes>(weights + (unit * Vectors + v) * vector_bytes);
    keep_in_register(factors);
    return factors;
  };
  if constexpr (Kind == Numbers::split_signs) {
    ULNA_UNROLL
    for (int unit = 0; unit < 2; ++unit, offset += unit_bytes, signs += unit_bytes) {
      const Bytes factors[] = {factors_of(unit, 0), factors_of(unit, Vectors - 1)};
      ULNA_UNROLL
      for (int r = 0; r < Rows; ++r) {
        const Bytes sizes = broadcast_bytes(rows[r] + offset);
        const Bytes flips = broadcast_bytes(rows[r] + signs);
        ULNA_UNROLL
        for (int v = 0; v < Vectors; ++v)
          tile.at(r, v) = dot_flipped(tile.at(r, v), sizes, flips, factors[v]);
      }
    }
  } else {
    Bytes factors[Vectors][2];
    ULNA_UNROLL
    for (int i = 0; i < 2 * Vectors; ++i) factors[i / 2][i % 2] = factors_of(i % 2, i / 2);
    ULNA_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const Bytes inputs[] = {broadcast_bytes(rows[r] + offset),
                              broadcast_bytes(rows[r] + offset + unit_bytes)};
      ULNA_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        tile.at(r, v) = Kind == Numbers::centered ? dot_burst(tile.at(r, v), factors[v], inputs)
                                                  : dot_burst(tile.at(r, v), inputs, factors[v]);
      }
    }
  }
}

/// Computes the rows from `progress.row` up to `end`, which are whole tiles.
template <Numbers Kind, int Rows, int Vectors>
[[gnu::noinline, gnu::flatten]] void gathered_tiles(const Gemm& gemm,
                                                    const EpilogueParams& epilogue,
                                                    const Progress& progress, int64_t end) {
  const GatheredRows input = *gemm.gathered;
  Tile<Ints, 1, Vectors> starts = starts_of<Kind, Vectors>(input, gemm.results, epilogue);
  const std::byte* upcoming = progress.upcoming;
  const int64_t upcoming_step = 2 * progress.upcoming_step;
  for (int64_t row = progress.row; row < end; row += Rows) {
    const std::byte* rows[Rows];
    ULNA_UNROLL
    for (int r = 0; r < Rows; ++r) rows[r] = input.numbers + (row + r) * input.bytes;
    Tile<Ints, Rows, Vectors> tile(epilogue, gemm.results, 0);
    start_tile<Kind>(tile, starts, input.rows + row);
    const std::byte* weights = gemm.weights;
    int64_t offset = 0;
    do {
      add_burst<Kind>(tile, rows, offset, offset + (input.signs - input.numbers), weights);
      weights += 2 * Vectors * vector_bytes;
      __builtin_prefetch(upcoming, 0, 2);
      upcoming += upcoming_step;
    } while ((offset += burst_bytes) != input.bytes);
    add_spills<Kind>(tile, input.rows + row, input.spills, gemm.weights);
    finish_tile(tile, row, Rows, gemm.results.columns - (Vectors - 1) * lanes);
  }
}

template <Numbers Kind, int Vectors>
void gathered_panel(const Gemm& gemm, const EpilogueParams& epilogue) {
  Progress progress = Progress::start(gemm, gemm.rows / tile_rows);
  const int64_t whole = gemm.rows / tile_rows * tile_rows;
  if (whole > 0) gathered_tiles<Kind, tile_rows, Vectors>(gemm, epilogue, progress, whole);
  progress.row = whole;
  if (whole < gemm.rows) gathered_tiles<Kind, 1, Vectors>(gemm, epilogue, progress, gemm.rows);
}

/// The last panel stands in for any that are missing.
template <Numbers Kind>
[[gnu::noinline, gnu::flatten]] void gathered_row(const Gemv& call,
                                                  const EpilogueParams& epilogue) {
  using Row = Tile<Ints, 1, tile_vectors>;
  const GatheredRows input = *call.gathered;
  const std::byte* weights[Gemv::max_panels];
  const auto start = [&](int index) {
    const int panel = least(index, call.panels - 1);
    weights[index] = call.weights[panel];
    Row tile = starts_of<Kind, tile_vectors>(input, call.results[panel], epilogue);
    start_tile<Kind>(tile, tile, input.rows);
    return tile;
  };
  Row tiles[Gemv::max_panels] = {start(0), start(1), start(2), start(3)};
  const std::byte* const rows[] = {input.numbers};
  for (int64_t offset = 0; offset != input.bytes; offset += burst_bytes) {
    ULNA_UNROLL
    for (int p = 0; p < Gemv::max_panels; ++p) {
      add_burst<Kind>(tiles[p], rows, offset, offset + (input.signs - input.numbers),
                      weights[p] + offset * tile_vectors * lanes);
    }
  }
  ULNA_UNROLL
  for (int p = 0; p < Gemv::max_panels; ++p) {
    if (p >= call.panels) break;
    add_spills<Kind>(tiles[p], input.rows, input.spills, weights[p]);
    finish_tile(tiles[p], 0, 1, lanes);
  }
}

/// Calls `visit.operator()<Kind>()`.
template <class Visit>
ULNA_INLINE void with_kind(const GatheredRows& rows, Visit visit) {
  if (rows.has_split_signs) return visit.template operator()<Numbers::split_signs>();
  if (rows.center > 0) return visit.template operator()<Numbers::centered>();
  visit.template operator()<Numbers::above_zero>();
}

void gathered_gemm(const Gemm& gemm, const EpilogueParams& epilogue) {
  with_kind(*gemm.gathered, [&]<Numbers Kind>() {
    (gemm.results.columns > lanes ? gathered_panel<Kind, tile_vectors>
                                  : gathered_panel<Kind, 1>)(gemm, epilogue);
  });
}

void gathered_gemv(const Gemv& call, const EpilogueParams& epilogue) {
  with_kind(*call.gathered, [&]<Numbers Kind>() { gathered_row<Kind>(call, epilogue); });
}

}  // namespace

const GatheredKernels gathered{.dots = {.name = "i8 gathered",
                                        .numbers_per_unit = 4,
                                        .lanes = lanes,
                                        .widest_panel = tile_vectors,
                                        .best_panel = tile_vectors,
                                        .tile_rows = {tile_rows, tile_rows},
                                        .packing = Packing::even_units,
                                        .gemm = gathered_gemm,
                                        .gemv = gathered_gemv,
                                        .stage = stage<ByteStaging>},
                               .gather = gather};

}  // namespace ulna::kernels::ULNA_ISA
