#pragma once

#include "backends/cpu/kernels/aarch64/unrolled.hpp"
#include "backends/cpu/kernels/generic/tile.hpp"

// The layers of mobile networks are so shallow that starting and finishing a sum takes as long as
// its products do. So each usual epilogue is one straight run of instructions here, chosen once for
// a call, and `Tile` does the rest.
//
// `start` gives the first tile its biases. `finish` stores a tile and starts the next, whose loads
// then overlap the arithmetic of the epilogue.

namespace ulna::kernels::ULNA_ISA {

inline constexpr bool takes_small_sums = true;

/// Where a tile's results go. Its last vector has `last` lanes.
struct Place {
  int64_t row;
  int64_t rows;
  int64_t column;
  int64_t last;
};

template <class Vector, int Offset>
ULNA_INLINE Vector load_afresh(const std::byte* from) {
  Vector vector;
  asm volatile("ldr %q0, [%1, %2]" : "=w"(vector) : "r"(from), "i"(Offset));
  return vector;
}

/// Loads each sum for itself, because a copy would take a turn from the arithmetic.
template <class Sum, int Vectors>
ULNA_INLINE void load_row(Sum (&sums)[Vectors], const std::byte* from) {
  unrolled<Vectors>([&]<int V>(Index<V>)
                        ULNA_INLINED { sums[V] = load_afresh<Sum, V * vector_bytes>(from); });
}

template <class Sum, int Rows, int Vectors, class Change>
ULNA_INLINE void change_all(Sum (&sums)[Rows][Vectors], Change change) {
  for_each_sum(sums, [&](Sum& sum, int /*row*/, int v) ULNA_INLINED { sum = change(sum, v); });
}

template <class Sum, int Rows, int Vectors>
ULNA_INLINE void spill(Sum (&sums)[Rows][Vectors], Sum* to) {
  for_each_sum(sums, [&](Sum sum, int r, int v) ULNA_INLINED { to[r * Vectors + v] = sum; });
}

template <class Sum, int Rows, int Vectors>
[[gnu::noinline, gnu::flatten]] void store_any(const Sum* sums, const EpilogueParams& epilogue,
                                               const Results& results, const Place& place) {
  Tile<Sum, Rows, Vectors> tile(epilogue, results, place.column);
  unrolled<Rows * Vectors>([&](int i)
                               ULNA_INLINED { tile.at(i / Vectors, i % Vectors) = sums[i]; });
  tile.store_results(place.row, place.rows, place.last);
}

/// What the finishers of all types share. Each entry of `biases` has `Size` bytes.
template <int Size>
class FinisherBase {
 public:
  template <class Sum, int Rows, int Vectors>
  ULNA_INLINE void start(Sum (&sums)[Rows][Vectors], int64_t column) const {
    unrolled<Rows>([&](int r) ULNA_INLINED { load_row(sums[r], starts_ + column * start_step_); });
  }

  /// Has `add(offset, stop)` add the products of one run.
  template <class Sums, class Add>
  ULNA_INLINE void add_run(Sums& /*sums*/, int64_t offset, int64_t stop, Add add) const {
    add(offset, stop);
  }

 protected:
  ULNA_INLINE FinisherBase(const EpilogueParams& epilogue, const Results& results,
                           const std::byte* biases)
      : epilogue_(epilogue),
        results_(results),
        starts_(biases != nullptr ? biases + results.channel * Size : zeros),
        start_step_(biases != nullptr ? Size : 0),
        data_(results.data),
        stride_(results.stride) {}

  /// Puts a few rows at a time through each of `steps(sum, vector)` in turn, so that none waits for
  /// the one before. Then calls `store_row(sums, to)` for each, whose results have `ResultSize`
  /// bytes.
  template <int ResultSize, class Sum, int Rows, int Vectors, class StoreRow, class... Steps>
  ULNA_INLINE void store_and_start(Sum (&sums)[Rows][Vectors], const Place& place,
                                   int64_t next_column, StoreRow store_row, Steps... steps) const {
    constexpr int together = (8 + Vectors - 1) / Vectors;
    std::byte* to = data_ + place.row * stride_ + place.column * ResultSize;
    const std::byte* const starts = starts_ + next_column * start_step_;
    unrolled<(Rows + together - 1) / together>([&]<int Group>(Index<Group>) ULNA_INLINED {
      constexpr int first = Group * together;
      constexpr int count = least(together, Rows - first);
      [[maybe_unused]] const auto take = [&](auto step) ULNA_INLINED {
        unrolled<count * Vectors>([&](int i) ULNA_INLINED {
          Sum sum = as<Sum>(step(sums[first + i / Vectors][i % Vectors], i % Vectors));
          keep_in_register(sum);
          sums[first + i / Vectors][i % Vectors] = sum;
        });
      };
      (take(steps), ...);
      unrolled<count>([&](int r) ULNA_INLINED {
        store_row(sums[first + r], to);
        load_row(sums[first + r], starts);
        advance(to, stride_);
      });
    });
  }

  /// The same for results that are as wide as the sums.
  template <class Sum, int Rows, int Vectors, class... Steps>
  ULNA_INLINE void change_and_store(Sum (&sums)[Rows][Vectors], const Place& place,
                                    int64_t next_column, Steps... steps) const {
    const auto store_row = [](const Sum(&row)[Vectors], std::byte* to) ULNA_INLINED {
      unrolled<Vectors>([&](int v) ULNA_INLINED { store(to + v * vector_bytes, row[v]); });
    };
    store_and_start<Size>(sums, place, next_column, store_row, steps...);
  }

  template <class Sum, int Rows, int Vectors>
  ULNA_INLINE void finish_any(Sum (&sums)[Rows][Vectors], Place place, int64_t next_column) const {
    Sum spilt[Rows * Vectors];
    spill(sums, spilt);
    store_any<Sum, Rows, Vectors>(spilt, epilogue_, results_, place);
    start(sums, next_column);
  }

  template <class Vector, int Vectors, class Number>
  ULNA_INLINE void load_table(Vector (&to)[Vectors], const Number* table, int64_t column) const {
    unrolled<Vectors>([&](int v) ULNA_INLINED {
      to[v] = load<Vector>(table + results_.channel + column + v * lanes);
    });
  }

  const EpilogueParams& epilogue_;
  const Results& results_;

 private:
  static constexpr std::byte zeros[DotKernels::max_vectors * vector_bytes]{};

  const std::byte* starts_;
  int64_t start_step_;
  /// Copies, which the stores can't alias.
  std::byte* data_;
  int64_t stride_;
};

/// `is_whole` says whether each tile's last vector is full.
template <class Sum>
class Finisher;

template <>
class Finisher<Floats> : public FinisherBase<4> {
 public:
  ULNA_INLINE Finisher(const EpilogueParams& epilogue, const Results& results, bool is_whole)
      : FinisherBase(epilogue, results, epilogue.bias) {
    const bool adds = results.residual_columns > 0;
    if (!is_whole || (adds && results.residual_columns < results.columns)) return;
    has_extras_ = adds || epilogue.activation != Activation::none;
    kind_ = epilogue.activation != Activation::none ? Kind::plain : clamp_of(epilogue);
  }

  template <int Rows, int Vectors>
  ULNA_INLINE void finish(Floats (&sums)[Rows][Vectors], const Place& place,
                          int64_t next_column) const {
    if (kind_ == Kind::any || place.rows < Rows) [[unlikely]]
      return finish_any(sums, place, next_column);
    if (has_extras_) apply_extras(sums, place);
    const Floats min = floats(epilogue_.min);
    const Floats max = floats(epilogue_.max);
    const auto floor = [&](Floats x, int /*vector*/) ULNA_INLINED { return maximum(min, x); };
    const auto cap = [&](Floats x, int /*vector*/) ULNA_INLINED { return minimum(max, x); };
    if (kind_ == Kind::clamp) return change_and_store(sums, place, next_column, floor, cap);
    if (kind_ == Kind::floor) return change_and_store(sums, place, next_column, floor);
    change_and_store(sums, place, next_column);
  }

 private:
  enum class Kind : uint8_t { any, plain, floor, clamp };

  ULNA_INLINE static Kind clamp_of(const EpilogueParams& epilogue) {
    if (epilogue.max != infinity) return Kind::clamp;
    return epilogue.min != -infinity ? Kind::floor : Kind::plain;
  }

  template <int Rows, int Vectors>
  ULNA_INLINE void apply_extras(Floats (&sums)[Rows][Vectors], const Place& place) const {
    if (results_.residual_columns > 0) {
      const int64_t stride = results_.residual_stride;
      const std::byte* from = results_.residual + place.row * stride + 4 * place.column;
      unrolled<Rows>([&](int r) ULNA_INLINED {
        unrolled<Vectors>([&](int v) ULNA_INLINED { sums[r][v] += load(from + v * vector_bytes); });
        from += stride;
      });
    }
    if (epilogue_.activation == Activation::none) return;
    if (clamp_of(epilogue_) != Kind::plain)
      change_all(
          sums, [&](Floats x, int) ULNA_INLINED { return clamp(x, epilogue_.min, epilogue_.max); });
    if (epilogue_.activation == Activation::hard_swish)
      return change_all(sums, [](Floats x, int) ULNA_INLINED { return hard_swish(x); });
    Floats slopes[Vectors];
    load_table(slopes, epilogue_.slopes, place.column);
    change_all(sums, [&](Floats x, int v) ULNA_INLINED { return prelu(x, slopes[v]); });
  }

  Kind kind_ = Kind::any;
  bool has_extras_ = false;
};

template <>
class Finisher<Ints> : public FinisherBase<4> {
 public:
  ULNA_INLINE Finisher(const EpilogueParams& epilogue, const Results& results, bool is_whole)
      : Finisher(epilogue, results, is_whole ? kind_of(epilogue, results) : Kind::any) {}

  template <int Rows, int Vectors>
  ULNA_INLINE void finish(Ints (&sums)[Rows][Vectors], const Place& place,
                          int64_t next_column) const {
    if (place.rows >= Rows) [[likely]] {
      if (kind_ == Kind::small) return requantize<Kind::small>(sums, place, next_column);
      if (kind_ == Kind::large) return requantize<Kind::large>(sums, place, next_column);
      switch (kind_) {
        case Kind::small_odd: return requantize<Kind::small_odd>(sums, place, next_column);
        case Kind::small_any: return requantize<Kind::small_any>(sums, place, next_column);
        case Kind::large_any: return requantize<Kind::large_any>(sums, place, next_column);
        case Kind::dynamic: return dequantize(sums, place, next_column);
        case Kind::plain: return change_and_store(sums, place, next_column);
        default: break;
      }
    }
    if (is_small(kind_)) {
      Words starts[Vectors];
      Words biases[Vectors];
      load_table(starts, epilogue_.small_sums.starts, place.column);
      load_table(biases, reinterpret_cast<const int32_t*>(epilogue_.bias), place.column);
      change_all(sums, [&](Ints x, int v)
                           ULNA_INLINED { return as<Ints>(as<Words>(x) - starts[v] + biases[v]); });
    }
    finish_any(sums, place, next_column);
  }

 private:
  /// The first five give 8-bit results. Those with no suffix are int8 over its whole range, with a
  /// zero point that `odd` allows to be so, and `any` has no conditions.
  enum class Kind : uint8_t { small, small_odd, small_any, large, large_any, plain, dynamic, any };

  ULNA_INLINE Finisher(const EpilogueParams& epilogue, const Results& results, Kind kind)
      : FinisherBase(epilogue, results,
                     is_small(kind) ? reinterpret_cast<const std::byte*>(epilogue.small_sums.starts)
                                    : epilogue.bias),
        kind_(kind) {}

  static constexpr bool is_small(Kind kind) { return kind <= Kind::small_any; }

  ULNA_INLINE static Kind kind_of(const EpilogueParams& epilogue, const Results& results) {
    if (epilogue.rescaling == Rescaling::none)
      return results.dynamic != nullptr ? Kind::dynamic : Kind::plain;
    if (epilogue.rescaling != Rescaling::nearest) return Kind::any;
    const ByteEncoding encoding = epilogue.encoding;
    const bool saturates = encoding.flip != 0 && encoding.min == 0 && encoding.max == UINT8_MAX;
    if (epilogue.small_sums.starts == nullptr) return saturates ? Kind::large : Kind::large_any;
    if (!saturates) return Kind::small_any;
    return encoding.zero_point % 2 == 0 ? Kind::small : Kind::small_odd;
  }

  template <int Rows, int Vectors>
  ULNA_INLINE void dequantize(Ints (&sums)[Rows][Vectors], const Place& place,
                              int64_t next_column) const {
    Floats scales[Vectors];
    Floats addends[Vectors];
    load_table(scales, results_.dynamic->scales, place.column);
    load_table(addends, results_.dynamic->addends, place.column);
    change_and_store(sums, place, next_column, [&](Ints x, int v) ULNA_INLINED {
      return to_floats(x) * scales[v] + addends[v];
    });
  }

  /// Conversions take four times as long as additions, so this rounds by adding `rounder`. It works
  /// in signed terms.
  template <Kind Chosen, int Rows, int Vectors>
  ULNA_INLINE void requantize(Ints (&sums)[Rows][Vectors], const Place& place,
                              int64_t next_column) const {
    Floats multipliers[Vectors];
    Floats addends[Vectors];
    load_table(multipliers, epilogue_.multipliers, place.column);
    if constexpr (is_small(Chosen)) load_table(addends, epilogue_.small_sums.addends, place.column);
    const ByteEncoding encoding = epilogue_.encoding;
    const int32_t zero_point = encoding.zero_point - 128;
    // Adding an odd zero point before rounding would send ties the wrong way.
    const auto rounder =
        as<Floats>(splat<Ints>(SmallSums::rounder + (Chosen == Kind::small ? zero_point : 0)));
    const auto convert = [&](Ints x, int v) ULNA_INLINED {
      return is_small(Chosen) ? as<Floats>(x) + addends[v] : to_floats(x);
    };
    const auto scale = [&](Ints x, int v) ULNA_INLINED { return as<Floats>(x) * multipliers[v]; };
    const auto round = [&](Ints x, int /*vector*/) ULNA_INLINED { return as<Floats>(x) + rounder; };
    const auto store_row = [&](const Ints(&row)[Vectors], std::byte* to) ULNA_INLINED {
      unrolled<(Vectors + 1) / 2>([&](int pair) ULNA_INLINED {
        const int v = 2 * pair;
        const int8x8_t bytes = narrowed<Chosen>(row[v], row[least(v + 1, Vectors - 1)], encoding);
        v + 1 < Vectors ? store(to + v * lanes, bytes)
                        : store(to + v * lanes, as<float32x2_t>(bytes)[0]);
      });
    };
    if constexpr (is_small(Chosen)) {
      store_and_start<1>(sums, place, next_column, store_row, convert, scale, round);
    } else {
      const auto origin = splat<Ints>(SmallSums::rounder - zero_point);
      const auto extract = [&](Ints x, int /*vector*/)
                               ULNA_INLINED { return vqsubq_s32(x, origin); };
      store_and_start<1>(sums, place, next_column, store_row, convert, scale, round, extract);
    }
  }

  template <Kind Chosen>
  ULNA_INLINE static int8x8_t narrowed(Ints a, Ints b, ByteEncoding encoding) {
    const auto as_signed = [](int byte) ULNA_INLINED { return static_cast<int8_t>(byte ^ 0x80); };
    Shorts both = is_small(Chosen) ? low_halves(a, b) : saturated_halves(a, b);
    if (Chosen == Kind::small_odd || Chosen == Kind::small_any)
      both += vdupq_n_s16(as_signed(encoding.zero_point));
    const int8x8_t bytes = vqmovn_s16(both);
    if (Chosen != Kind::small_any && Chosen != Kind::large_any) return bytes;
    const int8x8_t floored = vmax_s8(bytes, vdup_n_s8(as_signed(encoding.min)));
    return vmin_s8(floored, vdup_n_s8(as_signed(encoding.max))) ^ as_signed(encoding.flip);
  }

  Kind kind_;
};

}  // namespace ulna::kernels::ULNA_ISA
