#pragma once

#include "backends/cpu/kernels/generic/math.hpp"
#include "backends/cpu/kernels/generic/rescale.hpp"

namespace ulna::kernels::ULNA_ISA {

/// Sums that live in registers from their bias until they are stored as results.
template <class Sum, int Rows, int Vectors>
class Tile {
 public:
  /// For the columns of `results` from `column` on.
  ULNA_INLINE Tile(const EpilogueParams& epilogue, const Results& results, int64_t column)
      : epilogue_(epilogue), results_(results), column_(column) {
    ULNA_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const Sum bias = epilogue.bias ? load<Sum>(epilogue.bias + 4 * channel(v)) : Sum{};
      change_column(v, [&](Sum) { return bias; });
    }
  }

  ULNA_INLINE Sum& at(int row, int vector) { return sums_[row][vector]; }

  ULNA_INLINE const EpilogueParams& epilogue() const { return epilogue_; }
  ULNA_INLINE const Results& results() const { return results_; }
  ULNA_INLINE int64_t column() const { return column_; }

  /// For either end of a loop. GCC would otherwise keep a copy of each integer for every type that
  /// the code beyond sees it as, and spill some.
  ULNA_INLINE void settle() {
    if constexpr (std::is_same_v<Sum, Ints>) {
      change_all([](Ints x) {
        keep_in_register(x);
        return x;
      });
    }
  }

  /// Makes up for the zero points that weights have kept.
  ULNA_INLINE void add_weight_offsets(const int32_t* row_sums) {
    ULNA_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const Words offsets = load<Words>(epilogue_.weight_offsets + channel(v));
      ULNA_UNROLL
      for (int r = 0; r < Rows; ++r) {
        sums_[r][v] = as<Sum>(as<Words>(sums_[r][v]) + offsets * splat<Words>(row_sums[r]));
      }
    }
  }

  /// Asks for the memory that float results from `row` on will need.
  ULNA_INLINE void fetch_results(int64_t row) const {
    if constexpr (std::is_same_v<Sum, Floats>) {
      fetch_rows(results_.data + row * results_.stride, results_.stride);
      if (results_.residual_columns > 0)
        fetch_rows(results_.residual + row * results_.residual_stride, results_.residual_stride);
    }
  }

  /// Stores `rows` rows as those of the results from `row` on. The last vector has `last` lanes.
  ULNA_INLINE void store_results(int64_t row, int64_t rows, int64_t last) {
    std::byte* const to = results_.data + row * results_.stride;
    settle();
    if constexpr (std::is_same_v<Sum, Floats>) {
      if (results_.residual_columns > 0) add_residual(row, rows);
      activate();
    } else if (epilogue_.rescaling != Rescaling::none) {
      if (epilogue_.rescaling == Rescaling::nearest) {
        rescale_nearest(epilogue_.amplifies);
      } else {
        epilogue_.rescaling == Rescaling::fixed_point ? rescale_fixed_point() : rescale_rectified();
      }
      return store_encoded(to + column_, rows, last);
    } else if (results_.dynamic != nullptr) {
      apply_dynamic(*results_.dynamic);
    }
    store_sums(to + 4 * column_, rows, last);
  }

  /// The same for integers, unless that would take a rare epilogue or a slow store.
  ULNA_INLINE bool try_storing_quickly(int64_t row, int64_t rows, int64_t last) {
    std::byte* const to = results_.data + row * results_.stride;
    settle();
    if (!has_masked_stores && last != lanes) return false;
    if (epilogue_.rescaling == Rescaling::nearest && !epilogue_.amplifies) [[likely]] {
      rescale_nearest(false);
      store_encoded(to + column_, rows, last);
      return true;
    }
    if (epilogue_.rescaling != Rescaling::none) return false;
    if (results_.dynamic != nullptr) apply_dynamic(*results_.dynamic);
    store_sums(to + 4 * column_, rows, last);
    return true;
  }

 private:
  ULNA_INLINE int64_t channel(int vector) const {
    return results_.channel + column_ + vector * lanes;
  }

  ULNA_INLINE void fetch_rows(const std::byte* first, int64_t stride) const {
    constexpr int cache_line = 64;
    for (int r = 0; r < Rows; ++r, first += stride) {
      // From the end, since the panel before has brought any line that the two share.
      ULNA_UNROLL
      for (int i = Vectors * vector_bytes - 1; i >= 0; i -= cache_line)
        __builtin_prefetch(first + 4 * column_ + i, 0, 2);
    }
  }

  template <class Change>
  ULNA_INLINE void change_column(int vector, Change change) {
    ULNA_UNROLL
    for (int r = 0; r < Rows; ++r) sums_[r][vector] = change(sums_[r][vector]);
  }

  template <class Change>
  ULNA_INLINE void change_all(Change change) {
    ULNA_UNROLL
    for (int v = 0; v < Vectors; ++v) change_column(v, change);
  }

  ULNA_INLINE void add_residual(int64_t row, int64_t rows) {
    ULNA_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const int64_t column = column_ + v * lanes;
      const auto add = [&](auto extent) {
        const std::byte* from = results_.residual + row * results_.residual_stride + 4 * column;
        ULNA_UNROLL
        for (int r = 0; r < Rows; ++r, from += results_.residual_stride) {
          if (r >= rows) break;
          sums_[r][v] += load(from, extent);
        }
      };
      const int64_t count = results_.residual_columns - column;
      count >= lanes ? add(Whole{}) : add(Part{greatest<int64_t>(count, 0)});
    }
  }

  ULNA_INLINE void activate() {
    const Floats min = floats(epilogue_.min);
    const Floats max = floats(epilogue_.max);
    if (epilogue_.min != -infinity) change_all([&](Floats x) { return maximum(min, x); });
    if (epilogue_.max != infinity) change_all([&](Floats x) { return minimum(max, x); });
    if (epilogue_.activation == Activation::hard_swish) {
      change_all([](Floats x) { return hard_swish(x); });
    } else if (epilogue_.activation == Activation::prelu) {
      ULNA_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        const Floats slopes = load(epilogue_.slopes + channel(v));
        change_column(v, [&](Floats x) { return prelu(x, slopes); });
      }
    }
  }

  ULNA_INLINE void rescale_nearest(bool amplifies) {
    ULNA_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const Floats multipliers = load(epilogue_.multipliers + channel(v));
      change_column(v, [&](Ints x) { return as<Ints>(to_floats(x) * multipliers); });
    }
    if (amplifies) [[unlikely]] {
      change_all([](Ints x) { return as<Ints>(clamp(as<Floats>(x), -saturating, saturating)); });
    }
    change_all([](Ints x) { return nearest_integer(as<Floats>(x)); });
  }

  template <class Rescale, class... Flags>
  ULNA_INLINE Rescale multipliers(int vector, Flags... flags) const {
    return {load<Ints>(epilogue_.mantissas + channel(vector)),
            load<Ints>(epilogue_.exponents + channel(vector)), flags...};
  }

  ULNA_INLINE void rescale_rectified() {
    const bool twice = epilogue_.rescaling == Rescaling::fixed_point_rectified;
    ULNA_UNROLL
    for (int v = 0; v < Vectors; ++v) change_column(v, multipliers<RectifiedRescale>(v, twice));
  }

  ULNA_INLINE void rescale_fixed_point() {
    ULNA_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const auto rescale = multipliers<FixedRescale>(v);
      if (epilogue_.amplifies) [[unlikely]] {
        change_column(v, [&](Ints x) { return rescale.amplify(x); });
      }
      change_column(v, [&](Ints x) { return rescale.attenuate(x); });
    }
  }

  ULNA_INLINE void apply_dynamic(const DynamicEpilogueParams& dynamic) {
    ULNA_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const Floats scales = load(dynamic.scales + channel(v));
      const Floats addends = load(dynamic.addends + channel(v));
      change_column(v, [&](Ints x) { return as<Ints>(to_floats(x) * scales + addends); });
    }
  }

  ULNA_INLINE void store_sums(std::byte* to, int64_t rows, int64_t last) {
    const int64_t stride = results_.stride;
    ULNA_UNROLL
    for (int r = 0; r < Rows; ++r, to += stride) {
      if (r >= rows) break;
      ULNA_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        if (v < Vectors - 1 || last == lanes) {
          store(to + v * vector_bytes, sums_[r][v]);
        } else {
          store(to + v * vector_bytes, sums_[r][v], Part{last});
        }
      }
    }
  }

  /// Four vectors of sums make one of bytes, so narrow rows are encoded several at once.
  ULNA_INLINE void store_encoded(std::byte* to, int64_t rows, int64_t last) {
    constexpr int together = 4 / Vectors;
    constexpr int row_bytes = Vectors * lanes;
    const int64_t stride = results_.stride;
    const ByteEncoding encoding = epilogue_.encoding;
    ULNA_UNROLL
    for (int first = 0; first < Rows; first += together) {
      const auto sum = [&](int i) {
        return sums_[least(first + i / Vectors, Rows - 1)][i % Vectors];
      };
      const Bytes bytes = encode(sum(0), sum(1), sum(2), sum(3), encoding);
      ULNA_UNROLL
      for (int r = 0; r < together; ++r, to += stride) {
        if (first + r >= Rows || first + r >= rows) return;
        if (last == lanes && Vectors != 3) {
          __builtin_memcpy(to, reinterpret_cast<const char*>(&bytes) + r * row_bytes, row_bytes);
        } else {
          store_bytes(to, bytes, r * row_bytes, row_bytes - lanes + last);
        }
      }
    }
  }

  const EpilogueParams& epilogue_;
  const Results& results_;
  int64_t column_;
  Sum sums_[Rows][Vectors]{};
};

}  // namespace ulna::kernels::ULNA_ISA
