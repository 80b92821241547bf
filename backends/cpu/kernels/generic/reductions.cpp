#include "backends/cpu/kernels/generic/math.hpp"

namespace ulna::kernels::ULNA_ISA {
namespace {

struct Sum {
  static constexpr float identity = 0;
  ULNA_INLINE Floats operator()(Floats a, Floats b) const { return a + b; }
};

struct Minimum {
  static constexpr float identity = infinity;
  ULNA_INLINE Floats operator()(Floats a, Floats b) const { return strict_minimum(b, a); }
};

struct Maximum {
  static constexpr float identity = -infinity;
  ULNA_INLINE Floats operator()(Floats a, Floats b) const { return strict_maximum(b, a); }
};

/// Combines `term(i)` for each `i` below `count` into `total`. Long folds use four chains, which
/// hides latency. They start afresh for each block, or a sum would grow until it drowned its terms.
template <class Combine, class Term>
ULNA_INLINE Floats fold(Floats total, int64_t count, Term term) {
  constexpr Combine combine;
  constexpr int64_t block = 1024;
  int64_t i = 0;
  while (count - i >= 8) {
    const int64_t end = least(i + block, count);
    Floats chains[4] = {term(i), term(i + 1), term(i + 2), term(i + 3)};
    for (i += 4; i + 4 <= end; i += 4) {
      ULNA_UNROLL
      for (int j = 0; j < 4; ++j) chains[j] = combine(chains[j], term(i + j));
    }
    total = combine(total, combine(combine(chains[0], chains[1]), combine(chains[2], chains[3])));
  }
  for (; i < count; ++i) total = combine(total, term(i));
  return total;
}

/// Combines all the lanes of `term(index, extent)` along a line, and leaves the result in each.
template <class Combine, class Term>
ULNA_INLINE Floats fold_line(int64_t length, Term term) {
  const int64_t whole = length / lanes;
  Floats total = fold<Combine>(floats(Combine::identity), whole,
                               [&](int64_t i) { return term(i * lanes, Whole{}); });
  if (const Part rest{length % lanes}; rest.count > 0) {
    total = Combine{}(total, within(rest, term(whole * lanes, rest), Combine::identity));
  }
  return fold_lanes(total, Combine{});
}

/// Calls `visit(window, output)` for each pixel.
template <class Visit>
ULNA_INLINE void for_each_window(const Pooling& pooling, Visit visit) {
  for (int64_t pixel = 0; pixel < pooling.pixels; ++pixel) {
    visit(pooling.input + pixel * pooling.input_stride,
          pooling.output + pixel * pooling.output_stride);
  }
}

template <class Visit>
ULNA_INLINE void for_each_tap(const Pooling& pooling, const std::byte* window, Visit visit) {
  for (int64_t row = 0; row < pooling.rows; ++row) {
    const std::byte* tap = window + row * pooling.row_stride;
    for (int64_t i = 0; i < pooling.columns; ++i, tap += pooling.column_stride) visit(tap);
  }
}

template <class Combine>
[[gnu::flatten]] void pool(const Pooling& shared) {
  const Pooling pooling = shared;
  for_each_window(pooling, [&](const std::byte* window, std::byte* to) {
    for_each_vector(pooling.channels, [&](int64_t channel, auto extent) {
      Floats total = floats(Combine::identity);
      for (int64_t row = 0; row < pooling.rows; ++row) {
        const std::byte* first = window + row * pooling.row_stride + 4 * channel;
        total = fold<Combine>(total, pooling.columns, [&](int64_t column) {
          return load(first + column * pooling.column_stride, extent);
        });
      }
      store(to + 4 * channel, clamp(total * pooling.scale, pooling.min, pooling.max), extent);
    });
  });
}

void pool_maximum_bytes(const Pooling& shared) {
  const Pooling pooling = shared;
  const ByteEncoding encoding = pooling.encoding;
  for_each_window(pooling, [&](const std::byte* window, std::byte* to) {
    for (int64_t channel = 0; channel < pooling.channels; channel += vector_bytes) {
      const int64_t count = least<int64_t>(pooling.channels - channel, vector_bytes);
      Bytes best = splat<Bytes>(encoding.min);
      for_each_tap(pooling, window + channel, [&](const std::byte* tap) {
        const Bytes bytes = count == vector_bytes ? load<Bytes>(tap) : load_bytes(tap, count);
        best = greatest(best, bytes ^ encoding.flip);
      });
      store_bytes(to + channel, least(best, splat<Bytes>(encoding.max)) ^ encoding.flip, 0, count);
    }
  });
}

[[gnu::flatten]] void pool_sum_bytes(const Pooling& shared) {
  const Pooling pooling = shared;
  const int64_t excess = pooling.rows * pooling.columns * pooling.encoding.zero_point;
  for_each_window(pooling, [&](const std::byte* window, std::byte* to) {
    for_each_vector(pooling.channels, [&](int64_t channel, auto extent) {
      Ints total = splat<Ints>(-excess);
      for_each_tap(pooling, window + channel, [&](const std::byte* tap) {
        total += widen_bytes(tap, extent) ^ pooling.encoding.flip;
      });
      store(to + 4 * channel, total, extent);
    });
  });
}

template <class Combine>
[[gnu::flatten]] void reduce_along(const Lines& lines, float scale) {
  for (int64_t line = 0; line < lines.count; ++line) {
    const float* from = lines.input + line * lines.length;
    const auto element = [&](int64_t i, auto extent) { return load(from + i, extent); };
    lines.output[line] = fold_line<Combine>(lines.length, element)[0] * scale;
  }
}

// Softmax and normalisation are each written once, over either of these two walks. `each` passes
// an offset in memory, and then the index along the line.

/// One dense line, a vector of its elements at a time.
struct Along {
  int64_t length;

  template <class Combine, class Term>
  ULNA_INLINE Floats fold(Term term) const {
    return fold_line<Combine>(length, term);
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

  template <class Combine, class Term>
  ULNA_INLINE Floats fold(Term term) const {
    return ULNA_ISA::fold<Combine>(floats(Combine::identity), length,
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
template <class Loop>
ULNA_INLINE void finish_log_softmax(Loop loop, float* line, Floats largest) {
  const auto shifted = [&](int64_t i, auto extent) { return load(line + i, extent) - largest; };
  const Floats ties = loop.template fold<Sum>(
      [&](int64_t i, auto extent) { return shifted(i, extent) == 0 ? floats(1) : Floats{}; });
  const Floats rest = loop.template fold<Sum>([&](int64_t i, auto extent) {
    const Floats x = shifted(i, extent);
    return x == 0 ? Floats{} : exp_of_negative(x);
  });
  const Floats excess = rest + (ties - 1);
  const Floats log_sum = excess <= 1 ? log_of_ratio(excess / (excess + 2)) : log(excess + 1);
  loop.each([&](int64_t i, int64_t /*index*/, auto extent) {
    store(line + i, shifted(i, extent) - log_sum, extent);
  });
}

template <class Loop>
ULNA_INLINE void softmax(Loop loop, const float* from, float* to, Softmax options) {
  const Floats largest = loop.template fold<Shift>([&](int64_t i, auto extent) {
    const Floats x = load(from + i, extent) * options.beta;
    store(to + i, x, extent);
    return x;
  });
  if (options.log) {
    finish_log_softmax(loop, to, largest);
    return;
  }
  const Floats sum = loop.template fold<Sum>([&](int64_t i, auto extent) {
    const Floats weight = exp_of_negative(load(to + i, extent) - largest);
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

[[gnu::flatten]] void lstm_cell(const LstmCell& step) {
  for_each_vector(step.units, [&](int64_t i, auto extent) {
    const auto gate = [&](int index) { return load(step.gates + index * step.units + i, extent); };
    const Floats kept = sigmoid(gate(1)) * load(step.cell + i, extent);
    const Floats state = clamp(kept + sigmoid(gate(0)) * tanh(gate(2)), step.min, step.max);
    store(step.cell + i, state, extent);
    store(step.hidden + i, sigmoid(gate(3)) * tanh(state), extent);
  });
}

void fourier(float* signals, int64_t length, const float* roots, float scale) {
  struct Complex {
    Floats real;
    Floats imaginary;
  };
  const auto at = [&](int64_t index) { return signals + 2 * lanes * index; };
  // Put the elements in bit-reversed order.
  for (int64_t i = 0, reversed = 0; i < length; ++i) {
    if (i <= reversed) {
      const auto a = load<Complex>(at(i));
      const auto b = load<Complex>(at(reversed));
      store(at(i), Complex{b.real * scale, b.imaginary * scale});
      store(at(reversed), Complex{a.real * scale, a.imaginary * scale});
    }
    reversed ^= length - (length >> (__builtin_ctzll(i + 1) + 1));
  }
  for (int64_t half = 1, step = length; half < length; half *= 2, step /= 2) {
    for (int64_t first = 0; first < length; first += 2 * half) {
      for (int64_t i = 0; i < half; ++i) {
        const float* root = roots + i * step;
        const auto a = load<Complex>(at(first + i));
        const auto b = load<Complex>(at(first + i + half));
        const Floats real = b.real * root[0] - b.imaginary * root[1];
        const Floats imaginary = b.real * root[1] + b.imaginary * root[0];
        store(at(first + i), Complex{a.real + real, a.imaginary + imaginary});
        store(at(first + i + half), Complex{a.real - real, a.imaginary - imaginary});
      }
    }
  }
}

}  // namespace

const Reductions reductions{
    .pool_sum = pool<Sum>,
    .pool_minimum = pool<Minimum>,
    .pool_maximum = pool<Maximum>,
    .pool_maximum_bytes = pool_maximum_bytes,
    .pool_sum_bytes = pool_sum_bytes,
    .sum_along = reduce_along<Sum>,
    .minimum_along = reduce_along<Minimum>,
    .maximum_along = reduce_along<Maximum>,
    .softmax_along = softmax_along,
    .softmax_across = softmax_across,
    .normalize_along = normalize_along,
    .normalize_across = normalize_across,
    .lstm_cell = lstm_cell,
    .fourier = fourier,
};

}  // namespace ulna::kernels::ULNA_ISA
