#include "backends/cpu/kernels/generic/math.hpp"

namespace ulna::kernels::ULNA_ISA {
namespace {

// Each kind of fold says how to read a vector of terms, how to combine two, and how to write one.
// The two walks below do the rest.

struct FloatFold {
  using Vector = Floats;
  static constexpr int width = lanes, term_bytes = 4, result_bytes = 4;
};

struct SumFold : FloatFold {
  static constexpr float identity = 0;
  float scale;

  ULNA_INLINE explicit SumFold(const Fold& fold) : scale(fold.scale) {}
  ULNA_INLINE Floats read(const std::byte* from, auto extent) const {
    return within(extent, load(from, extent), identity);
  }
  ULNA_INLINE Floats finish(Floats x) const { return x * scale; }
  ULNA_INLINE static Floats combine(Floats a, Floats b) { return a + b; }
  ULNA_INLINE static Floats across_lanes(Floats x) {
    return fold_lanes(x, [](Floats a, Floats b) { return combine(a, b); });
  }
};

/// The least is the greatest of the negated terms.
struct ExtremeFold : FloatFold {
  static constexpr float identity = -infinity;
  int32_t sign;

  ULNA_INLINE explicit ExtremeFold(const Fold& fold) : sign(fold.least ? INT32_MIN : 0) {}
  ULNA_INLINE Floats read(const std::byte* from, auto extent) const {
    return within(extent, finish(load(from, extent)), identity);
  }
  ULNA_INLINE Floats finish(Floats x) const { return as<Floats>(as<Ints>(x) ^ sign); }
  ULNA_INLINE static Floats combine(Floats a, Floats b) {
    // All bits set are a NaN.
    return as<Floats>(as<Ints>(maximum(a, b)) | (a != a));  // NOLINT(misc-redundant-expression)
  }
  ULNA_INLINE static Floats across_lanes(Floats x) {
    return fold_lanes(x, [](Floats a, Floats b) { return combine(a, b); });
  }
};

/// The first `count` bytes with the bits of `flip` inverted, and then zeros.
[[gnu::noinline]] Bytes read_few(const std::byte* from, int64_t count, uint8_t flip) {
  const auto numbers = as<Bytes>(lane_numbers * 0x04040404 + 0x03020100);
  return numbers < static_cast<uint8_t>(count) ? load_bytes(from, count) ^ flip : Bytes{};
}

/// Along a line, a whole vector of bytes goes into the lanes' sums at once.
struct ByteSumFold {
  using Vector = Ints;
  static constexpr int width = vector_bytes, term_bytes = 1, result_bytes = 4, identity = 0;
  int32_t flip;

  ULNA_INLINE explicit ByteSumFold(const Fold& fold) : flip(fold.flip) {}
  ULNA_INLINE static Ints finish(Ints x) { return x; }
  ULNA_INLINE static Ints combine(Ints a, Ints b) { return a + b; }
  ULNA_INLINE static Ints across_lanes(Ints x) {
    const auto add = [](Floats a, Floats b) { return as<Floats>(as<Ints>(a) + as<Ints>(b)); };
    return as<Ints>(fold_lanes(as<Floats>(x), add));
  }
  ULNA_INLINE static Ints sums_of(Bytes bytes) {
    const Words pairs = (as<Words>(bytes) & 0x00FF00FF) + (as<Words>(bytes) >> 8 & 0x00FF00FF);
    return dot_shorts(Ints{}, as<Ints>(pairs), splat<Ints>(0x00010001));
  }
  ULNA_INLINE Ints read(const std::byte* from, Whole /*extent*/) const {
    return sums_of(load<Bytes>(from) ^ static_cast<uint8_t>(flip));
  }
  ULNA_INLINE Ints read(const std::byte* from, Part extent) const {
    return sums_of(read_few(from, extent.count, flip));
  }
};

struct ByteExtremeFold {
  using Vector = Bytes;
  static constexpr int width = vector_bytes, term_bytes = 1, result_bytes = 1, identity = 0;
  uint8_t flip;

  ULNA_INLINE explicit ByteExtremeFold(const Fold& fold)
      : flip(fold.flip ^ (fold.least ? 0xFF : 0)) {}
  ULNA_INLINE Bytes read(const std::byte* from, Whole /*extent*/) const {
    return load<Bytes>(from) ^ flip;
  }
  ULNA_INLINE Bytes read(const std::byte* from, Part extent) const {
    return read_few(from, extent.count, flip);
  }
  ULNA_INLINE Bytes finish(Bytes x) const { return x ^ flip; }
  ULNA_INLINE static Bytes combine(Bytes a, Bytes b) { return greatest(a, b); }
  ULNA_INLINE static Bytes across_lanes(Bytes x) {
    for (int shift = 16; shift >= 8; shift /= 2) x = greatest(x, as<Bytes>(as<Words>(x) >> shift));
    const auto both = [](Floats a, Floats b) {
      return as<Floats>(greatest(as<Bytes>(a), as<Bytes>(b)));
    };
    return as<Bytes>(fold_lanes(as<Floats>(x), both));
  }
};

/// Partial results start afresh after this many terms, or a sum would grow until it drowned them.
constexpr int64_t fresh_terms = 256;

template <class Kind>
[[gnu::flatten]] void fold_along(const Fold& shared) {
  using Vector = Kind::Vector;
  const Fold fold = shared;
  const Kind kind(fold);
  const auto identity = splat<Vector>(Kind::identity);
  const int64_t whole = fold.length / Kind::width;
  const Part rest{fold.length % Kind::width};
  for (int64_t line = 0; line < fold.count; ++line) {
    const auto term = [&](int64_t i, auto extent) {
      return kind.read(fold.input + line * fold.stride + i * Kind::width * Kind::term_bytes,
                       extent);
    };
    Vector total = rest.count > 0 ? term(whole, rest) : identity;
    int64_t i = 0;
    while (i + 4 <= whole) {
      // Four chains hide the latency.
      const int64_t end = least(i + 4 * fresh_terms, whole);
      Vector chains[4] = {term(i, Whole{}), term(i + 1, Whole{}), term(i + 2, Whole{}),
                          term(i + 3, Whole{})};
      for (i += 4; i + 4 <= end; i += 4) {
        ULNA_UNROLL
        for (int j = 0; j < 4; ++j) chains[j] = Kind::combine(chains[j], term(i + j, Whole{}));
      }
      total = Kind::combine(total, Kind::combine(Kind::combine(chains[0], chains[1]),
                                                 Kind::combine(chains[2], chains[3])));
    }
    for (; i < whole; ++i) total = Kind::combine(total, term(i, Whole{}));
    store(fold.output + line * Kind::result_bytes, kind.finish(Kind::across_lanes(total))[0]);
  }
}

/// How many vectors of lines go through together, so that memory is read in long runs.
constexpr int64_t strip_vectors = 128;

/// Combines `count` elements of each of `lines` neighbouring lines into `totals`.
template <class Kind>
ULNA_INLINE void fold_rows(const Kind& kind, const std::byte* from, int64_t stride, int64_t count,
                           int64_t lines, typename Kind::Vector* totals) {
  const int64_t whole = lines / Kind::width;
  constexpr int64_t step = Kind::width * Kind::term_bytes;
  if (const Part rest{lines % Kind::width}; rest.count > 0) {
    auto total = totals[whole];
    for (int64_t row = 0; row < count; ++row) {
      total = Kind::combine(total, kind.read(from + row * stride + whole * step, rest));
    }
    totals[whole] = total;
  }
  int64_t row = 0;
  for (; row + 4 <= count; row += 4) {
    for (int64_t i = 0; i < whole; ++i) {
      const auto term = [&](int j) {
        return kind.read(from + (row + j) * stride + i * step, Whole{});
      };
      // In order, so that a line's result is the same in a whole vector and in a part of one.
      auto total = totals[i];
      ULNA_UNROLL
      for (int j = 0; j < 4; ++j) total = Kind::combine(total, term(j));
      totals[i] = total;
    }
  }
  for (; row < count; ++row) {
    for (int64_t i = 0; i < whole; ++i) {
      totals[i] = Kind::combine(totals[i], kind.read(from + row * stride + i * step, Whole{}));
    }
  }
}

template <class Kind>
[[gnu::flatten]] void fold_across(const Fold& shared) {
  using Vector = Kind::Vector;
  const Fold fold = shared;
  const Kind kind(fold);
  for (int64_t first = 0; first < fold.count; first += strip_vectors * Kind::width) {
    const int64_t lines = least(fold.count - first, strip_vectors * Kind::width);
    const int64_t vectors = (lines + Kind::width - 1) / Kind::width;
    Vector totals[strip_vectors];
    Vector parts[strip_vectors];
    for (int64_t row = 0; row < fold.length; row += fresh_terms) {
      for (int64_t i = 0; i < vectors; ++i) parts[i] = splat<Vector>(Kind::identity);
      fold_rows(kind, fold.input + row * fold.stride + first * Kind::term_bytes, fold.stride,
                least(fold.length - row, fresh_terms), lines, parts);
      for (int64_t i = 0; i < vectors; ++i) {
        totals[i] = row == 0 ? parts[i] : Kind::combine(totals[i], parts[i]);
      }
    }
    for (int64_t i = 0; i < vectors; ++i) totals[i] = kind.finish(totals[i]);
    __builtin_memcpy(fold.output + first * Kind::result_bytes, totals, lines * Kind::result_bytes);
  }
}

/// Sums of `fresh_terms` bytes fit in 16 bits, and so need widening only once.
struct ShortByteSumFold {
  using Vector [[gnu::vector_size(vector_bytes)]] = uint16_t;
  static constexpr int width = 2 * lanes, term_bytes = 1;
  uint16_t flip;

  ULNA_INLINE Vector read(const std::byte* from, Whole /*extent*/) const {
    return as<Vector>(widen_bytes_to_shorts(from)) ^ flip;
  }
  ULNA_INLINE Vector read(const std::byte* from, Part extent) const {
    const Bytes few = read_few(from, extent.count, 0);
    return read(reinterpret_cast<const std::byte*>(&few), Whole{});
  }
  ULNA_INLINE static Vector combine(Vector a, Vector b) { return a + b; }
};

[[gnu::flatten]] void sum_bytes_across(const Fold& shared) {
  using Kind = ShortByteSumFold;
  const Fold fold = shared;
  for (int64_t first = 0; first < fold.count; first += strip_vectors * Kind::width) {
    const int64_t lines = least(fold.count - first, strip_vectors * Kind::width);
    const int64_t vectors = (lines + Kind::width - 1) / Kind::width;
    Words totals[2 * strip_vectors];
    Kind::Vector parts[strip_vectors];
    for (int64_t row = 0; row < fold.length; row += fresh_terms) {
      for (int64_t i = 0; i < vectors; ++i) parts[i] = Kind::Vector{};
      fold_rows(Kind{fold.flip}, fold.input + row * fold.stride + first, fold.stride,
                least(fold.length - row, fresh_terms), lines, parts);
      for (int64_t i = 0; i < 2 * vectors; ++i) {
        const Words part = widen_shorts(reinterpret_cast<const uint16_t*>(parts) + i * lanes);
        totals[i] = row == 0 ? part : totals[i] + part;
      }
    }
    __builtin_memcpy(fold.output + 4 * first, totals, 4 * lines);
  }
}

template <class Kind>
constexpr FoldKernels folding{fold_along<Kind>, fold_across<Kind>};

/// Integers in the order of preference of some elements. None is the least int32, which is left for
/// lanes that hold no element.
template <int Size>
ULNA_INLINE Ints preferences(const Fold& fold, const std::byte* from, auto extent) {
  Ints ranks;
  if constexpr (Size == 1) {
    ranks = widen_bytes(from, extent) ^ fold.flip;
  } else {
    const auto bits = as<Ints>(load(from, extent));
    const Ints size = bits & INT32_MAX;
    constexpr int32_t infinite = 0x7F800000;
    ranks = size > infinite ? splat<Ints>(infinite + 1) : bits < 0 ? -size : size;
  }
  return ranks ^ (fold.least ? -1 : 0);
}

template <int Size>
[[gnu::flatten]] void position_along(const Fold& shared) {
  const Fold fold = shared;
  const auto greatest_lane = [](Ints x) {
    const auto both = [](Floats a, Floats b) {
      return as<Floats>(greatest(as<Ints>(a), as<Ints>(b)));
    };
    return as<Ints>(fold_lanes(as<Floats>(x), both));
  };
  const auto none = splat<Ints>(INT32_MIN);
  for (int64_t line = 0; line < fold.count; ++line) {
    Ints best = none;
    Ints places{};
    const auto consider = [&](int64_t i, Ints ranks) {
      places = ranks > best ? splat<Ints>(i) : places;
      best = greatest(best, ranks);
    };
    const std::byte* from = fold.input + line * fold.stride;
    if (fold.length < lanes) {
      const Ints ranks = preferences<Size>(fold, from, Part{fold.length});
      consider(0, lane_numbers < static_cast<int32_t>(fold.length) ? ranks : none);
    } else {
      // The last vector overlaps the one before.
      const int64_t last = fold.length - lanes;
      for (int64_t i = 0; i < last; i += lanes)
        consider(i, preferences<Size>(fold, from + i * Size, Whole{}));
      consider(last, preferences<Size>(fold, from + last * Size, Whole{}));
    }
    const Ints first =
        -greatest_lane(best == greatest_lane(best) ? -(places + lane_numbers) : none);
    store<int64_t>(fold.output + 8 * line, first[0]);
  }
}

template <int Size>
[[gnu::flatten]] void position_across(const Fold& shared) {
  const Fold fold = shared;
  for (int64_t first = 0; first < fold.count; first += strip_vectors * lanes) {
    const int64_t lines = least(fold.count - first, strip_vectors * lanes);
    Ints best[strip_vectors];
    Ints places[strip_vectors];
    for (int64_t i = 0; i * lanes < lines; ++i) best[i] = places[i] = splat<Ints>(INT32_MIN);
    for (int64_t row = 0; row < fold.length; ++row) {
      const std::byte* from = fold.input + row * fold.stride + first * Size;
      for_each_vector(lines, [&](uint64_t line, auto extent) {
        const Ints ranks = preferences<Size>(fold, from + line * Size, extent);
        const uint64_t i = line / lanes;
        places[i] = ranks > best[i] ? splat<Ints>(row) : places[i];
        best[i] = greatest(best[i], ranks);
      });
    }
    for (int64_t line = 0; line < lines; ++line) {
      const auto place = load<int32_t>(reinterpret_cast<const std::byte*>(places) + 4 * line);
      store<int64_t>(fold.output + 8 * (first + line), place);
    }
  }
}

}  // namespace

const Folds folds{.sum = folding<SumFold>,
                  .extreme = folding<ExtremeFold>,
                  .byte_sum = {fold_along<ByteSumFold>, sum_bytes_across},
                  .byte_extreme = folding<ByteExtremeFold>,
                  .position = {position_along<4>, position_across<4>},
                  .byte_position = {position_along<1>, position_across<1>}};

}  // namespace ulna::kernels::ULNA_ISA
