#pragma once

#include "backends/cpu/kernels/generic/tile.hpp"

// What the kernels that read strips share.

namespace ulna::kernels::ULNA_ISA {

/// One row takes little arithmetic for each byte, so its speed is that of memory. A core fetches
/// several distant streams at once a quarter faster than it does one.
inline constexpr int streams = 4;

/// One number for each lane.
template <Storage Kind>
ULNA_INLINE Floats load_numbers(const std::byte* from) {
  if constexpr (Kind == Storage::bytes) {
    return to_floats(widen_bytes(from));
  } else if constexpr (Kind == Storage::float16) {
    return widen_float16s(from);
  } else if constexpr (Kind == Storage::bfloat16) {
    return as<Floats>(widen_shorts(from) << 16);
  } else {
    return load(from);
  }
}

/// The strips that one tile of sums covers, as it goes down their blocks.
template <int Count>
class StripGroup {
 public:
  /// Of `total` strips, those from `first` on that are `spacing` apart. The first stands in for any
  /// that there aren't.
  ULNA_INLINE StripGroup(const StripFormat& format, const std::byte* weights, int64_t total,
                         int64_t first, int64_t spacing)
      : format_(format) {
    ULNA_UNROLL
    for (int v = 0; v < Count; ++v) {
      indices_[v] = first + v * spacing < total ? first + v * spacing : first;
      strips_[v] = weights + indices_[v] * format.strip_bytes;
    }
  }

  ULNA_INLINE const StripFormat& format() const { return format_; }
  ULNA_INLINE bool exists(int v) const { return v == 0 || indices_[v] != indices_[0]; }
  ULNA_INLINE int64_t column(int v) const { return indices_[v] * lanes; }
  ULNA_INLINE const std::byte* at(int v, int64_t offset) const { return strips_[v] + offset; }

  /// These two are for the block at `offset`.
  ULNA_INLINE void load_scales(int64_t offset, Floats (&to)[Count]) const {
    load_all<Storage::float16>(format_.scales, offset, 1, to);
  }
  ULNA_INLINE void load_zero_points(int64_t offset, Floats (&to)[Count]) const {
    load_all<Storage::none>(format_.zero_points, offset + format_.zero_points_offset,
                            format_.zero_point, to);
  }

 private:
  template <Storage Kind>
  ULNA_INLINE void load_as(int64_t offset, float usual, Floats (&to)[Count]) const {
    ULNA_UNROLL
    for (int v = 0; v < Count; ++v) {
      to[v] = Kind == Storage::none ? floats(usual) : load_numbers<Kind>(at(v, offset));
    }
  }

  /// The `Likely` kind costs no jump.
  template <Storage Likely>
  ULNA_INLINE void load_all(Storage kind, int64_t offset, float usual, Floats (&to)[Count]) const {
    if (kind == Likely) [[likely]] {
      return load_as<Likely>(offset, usual, to);
    }
    if (kind == Storage::float32) return load_as<Storage::float32>(offset, usual, to);
    if (kind == Storage::bytes) return load_as<Storage::bytes>(offset, usual, to);
    if (kind == Storage::bfloat16) return load_as<Storage::bfloat16>(offset, usual, to);
    if (kind == Storage::float16) return load_as<Storage::float16>(offset, usual, to);
    load_as<Storage::none>(offset, usual, to);
  }

  const StripFormat& format_;
  int64_t indices_[Count];
  const std::byte* strips_[Count];
};

/// Calls `visit(group)` for groups that cover a product's strips: `streams` that are far apart, or
/// else neighbours.
template <int Count, class Visit>
ULNA_INLINE void for_each_group(const StripFormat& format, const StripProduct& product,
                                Visit visit) {
  const int64_t total = (product.results.columns + lanes - 1) / lanes;
  const int64_t groups = (total + Count - 1) / Count;
  const bool apart = product.input.count == 1;
  for (int64_t i = 0; i < groups; ++i) {
    visit(StripGroup<Count>(format, product.weights, total, apart ? i : i * Count,
                            apart ? groups : 1));
  }
}

/// Starts to fetch the results and residuals that a tile will want when its sums are done.
template <int Rows, int Count>
ULNA_INLINE void fetch_results(const StripGroup<Count>& group, int64_t row,
                               const Results& results) {
  if constexpr (Rows > 1) {
    const int64_t offset = unit_bytes * group.column(Count - 1);
    ULNA_UNROLL
    for (int r = 0; r < Rows; ++r) {
      __builtin_prefetch(results.data + (row + r) * results.stride + offset, 1);
      if (results.residual == nullptr) continue;
      __builtin_prefetch(results.residual + (row + r) * results.residual_stride + offset);
    }
  }
}

/// Puts one strip's sums through the epilogue, and stores them as the results from `row` on.
template <int Rows>
[[gnu::noinline, gnu::flatten]] void store_strip(const Floats (&sums)[Rows], int64_t row,
                                                 int64_t column, const StripProduct& product,
                                                 const EpilogueParams& epilogue) {
  Tile<Floats, Rows, 1> tile(epilogue, product.results, column);
  ULNA_UNROLL
  for (int r = 0; r < Rows; ++r) tile.at(r, 0) += sums[r];
  tile.store_results(row, product.input.count - row,
                     least<int64_t>(product.results.columns - column, lanes));
}

template <int Rows, int Count>
ULNA_INLINE void store_group(const Floats (&sums)[Count][Rows], const StripGroup<Count>& group,
                             int64_t row, const StripProduct& product,
                             const EpilogueParams& epilogue) {
  ULNA_UNROLL
  for (int v = 0; v < Count; ++v) {
    if (group.exists(v)) store_strip(sums[v], row, group.column(v), product, epilogue);
  }
}

}  // namespace ulna::kernels::ULNA_ISA
