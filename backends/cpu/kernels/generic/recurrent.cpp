#include "backends/cpu/kernels/recurrent.hpp"

#include "backends/cpu/kernels/simd/simd.hpp"

namespace ulna::kernels::ULNA_ISA {
namespace {

constexpr int state_panel_vectors = vector_registers == 32 ? 4 : 3;
constexpr int state_panel_width = state_panel_vectors * lanes;

template <int Rows, int Panels>
[[gnu::noinline]] void multiply_state_tile(const StateGemm& gemm, int64_t row, int64_t panel) {
  constexpr int vectors = Panels * state_panel_vectors;
  const int64_t depth = gemm.depth;
  const int64_t stride = gemm.stride;
  const float* const state = gemm.state + row * stride;
  const float* weights = gemm.panels + panel * state_panel_width * depth;
  Floats sums[Rows][vectors]{};
  for (int64_t k = 0; k < depth; ++k, weights += state_panel_width) {
    const auto factor = [&](int64_t v) {
      return load(weights + v / state_panel_vectors * depth * state_panel_width +
                  v % state_panel_vectors * lanes);
    };
    // The registers that the sums leave can hold all of only the shorter side.
    constexpr bool by_vector = Rows < 3;
    constexpr int inner = by_vector ? Rows : vectors;
    Floats held[inner];
    ULNA_UNROLL
    for (int i = 0; i < inner; ++i) held[i] = by_vector ? floats(state[i * stride + k]) : factor(i);
    ULNA_UNROLL
    for (int j = 0; j < Rows * vectors / inner; ++j) {
      Floats x = by_vector ? factor(j) : floats(state[j * stride + k]);
      if constexpr (Rows > 1) keep_in_register(x);
      ULNA_UNROLL
      for (int i = 0; i < inner; ++i) {
        Floats& sum = by_vector ? sums[i][j] : sums[j][i];
        sum = multiply_add(held[i], x, sum);
      }
    }
  }
  const int64_t product_stride = gemm.product_stride;
  float* const products = gemm.products + row * product_stride + panel * state_panel_width;
  ULNA_UNROLL
  for (int r = 0; r < Rows; ++r) {
    ULNA_UNROLL
    for (int64_t v = 0; v < vectors; ++v)
      store(products + r * product_stride + v * lanes, sums[r][v]);
  }
}

/// For up to three panels. One or two rows need several at once, to have sums enough to keep up
/// with the second-level cache.
ULNA_INLINE void multiply_state_panels(const StateGemm& gemm, int64_t first, int64_t count) {
  const int64_t rest = gemm.rows % 4;
  const int64_t whole = gemm.rows - rest;
  for (int64_t panel = first; panel < first + count; ++panel) {
    for (int64_t row = 0; row < whole; row += 4) multiply_state_tile<4, 1>(gemm, row, panel);
    if (rest == 3) multiply_state_tile<3, 1>(gemm, whole, panel);
  }
  if (rest == 2) {
    if (count > 1) multiply_state_tile<2, 2>(gemm, whole, first);
    if (count != 2) multiply_state_tile<2, 1>(gemm, whole, first + count - 1);
  } else if (rest == 1) {
    if (count == 1) return multiply_state_tile<1, 1>(gemm, whole, first);
    if (count == 2) return multiply_state_tile<1, 2>(gemm, whole, first);
    multiply_state_tile<1, 3>(gemm, whole, first);
  }
}

void multiply_state(const StateGemm& gemm) {
  const int64_t groups = greatest<int64_t>(gemm.panel_count / 2, 1);
  for (int64_t i = 0; i < groups; ++i) {
    const int64_t group = gemm.last_first ? groups - 1 - i : i;
    multiply_state_panels(gemm, 2 * group, group == groups - 1 ? gemm.panel_count - 2 * group : 2);
  }
}

/// One vector of the units of one sequence.
struct CellVector {
  const float* inputs;
  int64_t ahead;
  const float* products;
  int64_t unit;
  /// The units from this one on.
  int64_t left;
  /// Its place in an array with a row for each sequence.
  int64_t offset;
  float clip;

  /// From an array that isn't padded.
  ULNA_INLINE Floats of(const float* row) const {
    if (left >= lanes) [[likely]]
      return load(row + unit);
    return load_lanes(row + unit, left);
  }
  ULNA_INLINE Floats product(int64_t gate) const { return load(products + gate + unit); }
  /// A gate's sum, from the part that the states give.
  ULNA_INLINE Floats sum(int64_t gate, Floats recurrent) const {
    __builtin_prefetch(inputs + gate + unit + ahead);
    return clamp(of(inputs + gate) + recurrent, -clip, clip);
  }
  ULNA_INLINE Floats sum(int64_t gate) const { return sum(gate, product(gate)); }
  ULNA_INLINE Floats sum(int64_t gate, const float* peepholes, Floats cell) const {
    const Floats recurrent = product(gate);
    return sum(gate, peepholes ? multiply_add(cell, of(peepholes + gate), recurrent) : recurrent);
  }
};

template <class Visit>
ULNA_INLINE void for_each_cell_vector(const CellRows& rows, Visit visit) {
  const int64_t units = rows.units;
  for (int64_t row = 0; row < rows.count; ++row) {
    CellVector at{
        rows.inputs[row],  rows.ahead, rows.products + row * rows.product_stride, 0, units,
        row * rows.stride, rows.clip};
    for (; at.left > 0; at.unit += lanes, at.offset += lanes, at.left -= lanes) visit(at);
  }
}

/// Replaces the first `Sigmoids` values with their sigmoids, and the rest with their hyperbolic
/// tangents, to within 5e-7 of themselves. Gates wait on long chains of instructions, so these are
/// shorter than in math.hpp, and go side by side.
template <int Sigmoids, int Count>
ULNA_INLINE void activate_gates(Floats (&x)[Count]) {
  // Adding this rounds to an integer, and leaves a float's biased exponent in the low bits.
  constexpr float rounder = 0x1.8p23F + 127;
  constexpr float log2_e = 1.44269504F;
  Floats powers[Count];
  Floats slopes[Count];
  ULNA_UNROLL
  for (int i = 0; i < Count; ++i) {
    const Floats factor = floats(i < Sigmoids ? -log2_e : 2 * log2_e);
    const Floats limited = i < Sigmoids ? clamp(x[i], -88, 88) : clamp(x[i], -10, 10);
    const Floats rounded = multiply_add(limited, factor, floats(rounder));
    powers[i] = as<Floats>(as<Words>(rounded) << 23);
    x[i] = multiply_add(limited, factor, rounder - rounded);
    slopes[i] = floats(0.00133335381F);
  }
  // (2^x - 1) / x, for x from -1/2 to 1/2.
  constexpr float coefficients[] = {0.00966624543F, 0.0555050038F, 0.240223512F, 0.693147123F};
  ULNA_UNROLL
  for (const float coefficient : coefficients) {
    ULNA_UNROLL
    for (int i = 0; i < Count; ++i) slopes[i] = multiply_add(slopes[i], x[i], floats(coefficient));
  }
  ULNA_UNROLL
  for (int i = 0; i < Count; ++i) {
    const Floats scaled = powers[i] * x[i];
    const Floats above = multiply_add(scaled, slopes[i], powers[i] + 1);
    x[i] = (i < Sigmoids ? floats(1) : multiply_add(scaled, slopes[i], powers[i] - 1)) / above;
  }
}

[[gnu::flatten]] void finish_lstm(const CellRows& rows, const LstmStep& step) {
  const float* const peepholes = step.peepholes;
  const bool has_admit = step.admit >= 0;
  const bool has_keep = step.keep >= 0;
  const int64_t admit = has_admit ? step.admit : step.keep;
  const int64_t keep = has_keep ? step.keep : step.admit;
  float* const cells = step.cell;
  for_each_cell_vector(rows, [&](const CellVector& at) {
    const Floats cell = load(cells + at.offset);
    Floats gates[] = {at.sum(admit, peepholes, cell), at.sum(keep, peepholes, cell),
                      at.sum(step.candidate)};
    activate_gates<2>(gates);
    const Floats kept = (has_keep ? gates[1] : 1 - gates[1]) * cell;
    const Floats sum = multiply_add(has_admit ? gates[0] : 1 - gates[0], gates[2], kept);
    store(cells + at.offset, clamp(sum, step.min, step.max));
  });
  for_each_cell_vector(rows, [&](const CellVector& at) {
    const Floats cell = load(cells + at.offset);
    Floats gates[] = {at.sum(step.output, peepholes, cell), cell};
    activate_gates<1>(gates);
    store(step.hidden + at.offset, gates[0] * gates[1]);
  });
}

[[gnu::flatten]] void reset_gru(const CellRows& rows, const float* bias, const float* hidden,
                                float* reset) {
  const int64_t units = rows.units;
  for_each_cell_vector(rows, [&](const CellVector& at) {
    Floats gate[] = {at.sum(units)};
    activate_gates<1>(gate);
    const Floats memory = bias ? at.product(2 * units) + at.of(bias) : load(hidden + at.offset);
    store(reset + at.offset, gate[0] * memory);
  });
}

[[gnu::flatten]] void finish_gru(const CellRows& rows, const float* reset, float* hidden) {
  const int64_t candidate = 2 * rows.units;
  for_each_cell_vector(rows, [&](const CellVector& at) {
    const Floats memory = reset ? load(reset + at.offset) : at.product(candidate);
    Floats gates[] = {at.sum(0), at.sum(candidate, memory)};
    activate_gates<1>(gates);
    const Floats kept = gates[0] * load(hidden + at.offset);
    store(hidden + at.offset, multiply_add(1 - gates[0], gates[1], kept));
  });
}

[[gnu::flatten]] void sum_float_gate(const CellRows& rows, const GateSums& gate) {
  for_each_cell_vector(rows, [&](const CellVector& at) {
    Floats recurrent = at.product(gate.first);
    if (gate.reset != nullptr) {
      recurrent = load(gate.reset + at.offset) * (recurrent + at.of(gate.by_unit));
    } else if (gate.cell != nullptr) {
      recurrent = multiply_add(load(gate.cell + at.offset), at.of(gate.by_unit), recurrent);
    }
    store(gate.sums + at.offset, at.sum(gate.first, recurrent));
  });
}

void blend_floats(const Blend& shared) {
  const Blend blend = shared;
  for (int64_t i = 0; i < blend.count; i += lanes) {
    const Floats keep = blend.keep ? load(blend.keep + i) : 1 - load(blend.admit + i);
    const Floats admit = blend.admit ? load(blend.admit + i) : 1 - keep;
    const Floats sum = multiply_add(admit, load(blend.candidate + i), keep * load(blend.state + i));
    store(blend.state + i, clamp(sum, blend.min, blend.max));
  }
}

[[gnu::flatten]] void filter_floats(const float* rows, const float* weights, const float* bias,
                                    int64_t units, int64_t length, float* sums) {
  for (int64_t unit = 0; unit < units; ++unit, rows += length, weights += length) {
    Floats sum{};
    for_each_vector(length, [&](int64_t i, auto extent) {
      sum = multiply_add(load(rows + i, extent), load(weights + i, extent), sum);
    });
    sums[unit] = fold_lanes(sum, [](Floats a, Floats b) { return a + b; })[0] + bias[unit];
  }
}

}  // namespace

extern const IntegerCellKernels integer_cells;

const RecurrentKernels recurrent{.panel_width = state_panel_width,
                                 .multiply = multiply_state,
                                 .finish_lstm = finish_lstm,
                                 .reset_gru = reset_gru,
                                 .finish_gru = finish_gru,
                                 .sum_gate = sum_float_gate,
                                 .blend = blend_floats,
                                 .filter = filter_floats,
                                 .integers = integer_cells};

}  // namespace ulna::kernels::ULNA_ISA
