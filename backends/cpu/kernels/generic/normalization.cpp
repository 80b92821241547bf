#include "backends/cpu/kernels/normalization.hpp"

#include "backends/cpu/kernels/generic/folds.hpp"

namespace ulna::kernels::ULNA_ISA {
namespace {

// Softmax and normalisation are each written once, over either of these two walks. `each` passes
// an offset in memory, and then the index along the line.

/// One dense line, a vector of its elements at a time.
struct Along {
  int64_t length;

  template <class Combine, int Chains = 4, class Term>
  ULNA_INLINE Floats fold(Term term) const {
    return fold_line<Combine, Chains>(length, term);
  }
  template <class Visit>
  ULNA_INLINE void each(Visit visit) const {
    for_each_vector(length, [&](int64_t i, auto extent) { visit(i, i, extent); });
  }
  /// The scales or biases for the elements at `index`.
  template <class Extent>
  ULNA_INLINE static Floats parameter(const float* all, bool /*by_line*/, int64_t index,
                                      Extent extent) {
    return load(all + index, extent);
  }
};

/// A vector of neighbouring lines, one element of each at a time.
template <class Extent>
struct Across {
  int64_t length;
  int64_t stride;
  int64_t first_line;
  Extent extent;

  template <class Combine, int Chains = 4, class Term>
  ULNA_INLINE Floats fold(Term term) const {
    return ULNA_ISA::fold<Combine, Chains>(floats(Combine::identity), length,
                                           [&](int64_t i) { return term(i * stride, extent); });
  }
  template <class Visit>
  ULNA_INLINE void each(Visit visit) const {
    for (int64_t i = 0; i < length; ++i) visit(i * stride, i, extent);
  }
  ULNA_INLINE Floats parameter(const float* all, bool by_line, int64_t index, Extent) const {
    return by_line ? load(all + first_line, extent) : floats(all[index]);
  }
};

/// The largest element is only a shift, so it need not notice NaN.
struct Shift {
  static constexpr float identity = -infinity;
  ULNA_INLINE Floats operator()(Floats a, Floats b) const { return maximum(a, b); }
};

/// Sums the weights without the largest one's 1, beside which a small remainder would be lost.
template <class Loop, class Shifted>
ULNA_INLINE Floats log_of_sum(Loop loop, Shifted shifted) {
  const Floats ties = loop.template fold<Sum>(
      [&](int64_t i, auto extent) { return shifted(i, extent) == 0 ? floats(1) : Floats{}; });
  const Floats rest = loop.template fold<Sum, 1>([&](int64_t i, auto extent) {
    const Floats x = shifted(i, extent);
    return x == 0 ? Floats{} : exp_of_negative(x);
  });
  const Floats excess = rest + (ties - 1);
  return excess <= 1 ? log_of_ratio(excess / (excess + 2)) : log(excess + 1);
}

template <class Loop>
ULNA_INLINE void softmax(Loop loop, const float* from, float* to, Softmax options) {
  const auto element = [&](int64_t i, auto extent) {
    return load(from + i, extent) * options.beta;
  };
  const Floats largest = loop.template fold<Shift>(element);
  const auto shifted = [&](int64_t i, auto extent) { return element(i, extent) - largest; };
  if (options.log) {
    const Floats log_sum = log_of_sum(loop, shifted);
    return loop.each([&](int64_t i, int64_t /*index*/, auto extent) {
      store(to + i, shifted(i, extent) - log_sum, extent);
    });
  }
  const Floats sum = loop.template fold<Sum, 1>([&](int64_t i, auto extent) {
    const Floats weight = exp_of_negative(shifted(i, extent));
    store(to + i, weight, extent);
    return weight;
  });
  const Floats scale = 1 / sum;
  loop.each([&](int64_t i, int64_t /*index*/, auto extent) {
    store(to + i, load(to + i, extent) * scale, extent);
  });
}

template <class Loop>
ULNA_INLINE void normalize(Loop loop, const float* from, float* to, Normalization options) {
  const auto element = [&](int64_t i, auto extent) { return load(from + i, extent); };
  const auto count = static_cast<float>(loop.length);
  const Floats mean = options.centered ? loop.template fold<Sum>(element) / count : Floats{};
  const Floats squares = loop.template fold<Sum>([&](int64_t i, auto extent) {
    const Floats deviation = element(i, extent) - mean;
    return deviation * deviation;
  });
  const Floats factor = 1 / square_root(squares / count + options.epsilon);
  if (std::is_same_v<Loop, Along> && options.segment > 1) {
    for (int64_t first = 0, index = 0; first < loop.length; first += options.segment, ++index) {
      const Floats scale = floats(options.scale[index]);
      const Floats bias = floats(options.bias ? options.bias[index] : -0.0F);
      for_each_vector(options.segment, [&](int64_t i, auto extent) {
        const Floats x = (element(first + i, extent) - mean) * factor;
        store(to + first + i, multiply_add(x, scale, bias), extent);
      });
    }
    return;
  }
  loop.each([&](int64_t i, int64_t index, auto extent) {
    Floats x = (element(i, extent) - mean) * factor;
    if (options.scale) x *= loop.parameter(options.scale, options.by_line, index, extent);
    if (options.bias) x += loop.parameter(options.bias, options.by_line, index, extent);
    store(to + i, x, extent);
  });
}

[[gnu::flatten]] void softmax_along(const Lines& lines, const Softmax& options) {
  for (int64_t line = 0; line < lines.count; ++line) {
    const int64_t first = line * lines.length;
    softmax(Along{lines.length}, lines.input + first, lines.output + first, options);
  }
}

[[gnu::flatten]] void softmax_across(const Lines& lines, const Softmax& options) {
  for_each_vector(lines.count, [&]<class Extent>(int64_t first, Extent extent) {
    softmax(Across<Extent>{lines.length, lines.stride, first, extent}, lines.input + first,
            lines.output + first, options);
  });
}

[[gnu::flatten]] void normalize_along(const Lines& lines, const Normalization& options) {
  for (int64_t line = 0; line < lines.count; ++line) {
    const int64_t first = line * lines.length;
    normalize(Along{lines.length}, lines.input + first, lines.output + first, options);
  }
}

[[gnu::flatten]] void normalize_across(const Lines& lines, const Normalization& options) {
  for_each_vector(lines.count, [&]<class Extent>(int64_t first, Extent extent) {
    normalize(Across<Extent>{lines.length, lines.stride, first, extent}, lines.input + first,
              lines.output + first, options);
  });
}

/// Rows at a time, so that each cache line is read once.
constexpr int64_t band_rows = 16;

[[gnu::flatten]] void sum_columns(const Columns& shared, bool squares) {
  using WideSums [[gnu::vector_size(2 * vector_bytes)]] = double;
  const Columns columns = shared;
  for (int64_t top = 0; top < columns.rows; top += band_rows) {
    for_each_vector(columns.count, [&](int64_t column, auto extent) {
      const Floats centre = load(columns.centres + column);
      Floats sum{};
      for (int64_t row = top; row < least(top + band_rows, columns.rows); ++row) {
        const Floats x = load(columns.input + row * columns.stride + column, extent) - centre;
        sum += squares ? x * x : x;
      }
      WideSums total;
      __builtin_memcpy(&total, columns.sums + column, sizeof total);
      total += __builtin_convertvector(sum, WideSums);
      __builtin_memcpy(columns.sums + column, &total, sizeof total);
    });
  }
}

[[gnu::flatten]] void scale_columns(const Columns& shared) {
  const Columns columns = shared;
  for (int64_t row = 0; row < columns.rows; ++row) {
    for_each_vector(columns.count, [&](int64_t column, auto extent) {
      const int64_t i = row * columns.stride + column;
      const Floats x = load(columns.input + i, extent) - load(columns.centres + column);
      store(columns.output + i,
            multiply_add(x, load(columns.factors + column), load(columns.biases + column)), extent);
    });
  }
}

}  // namespace

const NormalizationKernels normalization{
    .softmax_along = softmax_along,
    .softmax_across = softmax_across,
    .normalize_along = normalize_along,
    .normalize_across = normalize_across,
    .sum_columns = sum_columns,
    .scale_columns = scale_columns,
};

}  // namespace ulna::kernels::ULNA_ISA
