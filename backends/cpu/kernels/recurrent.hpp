#pragma once

#include <cstdint>

#include "backends/cpu/kernels/maps.hpp"

// The contract of the kernels of recurrent layers. Counts and strides are in elements. An array
// that is called padded has room for a vector more than it holds, and may be read and written
// there.

namespace ulna::kernels {

/// A few rows of state, times panels of floats. A panel is [depth,
/// `RecurrentKernels::panel_width`]. Unlike a `Gemm` it has no epilogue, which would take much of a
/// shallow product's time.
struct StateGemm {
  const float* state = nullptr;
  int64_t rows = 0;
  int64_t stride = 0;
  int64_t depth = 0;
  const float* panels = nullptr;
  int64_t panel_count = 0;
  /// The order in which it reads them, which changes no result.
  bool last_first = false;
  float* products = nullptr;
  int64_t product_stride = 0;
};

/// Some sequences, at the point in a step where their states have been multiplied.
struct CellRows {
  int64_t count = 0;
  int64_t units = 0;
  /// Each row of inputs and of products has the gates side by side.
  const float* const* inputs = nullptr;
  /// How far on from each input the next step's is. The kernels start to fetch that.
  int64_t ahead = 0;
  /// Padded.
  const float* products = nullptr;
  int64_t product_stride = 0;
  /// That of every other array with a row for each sequence. It is whole vectors.
  int64_t stride = 0;
  /// Limits the magnitude of each gate's sum.
  float clip = 0;
};

/// One gate's sums:
///
///   inputs + products                      or, with `reset`,
///   inputs + reset * (products + bias)     or, with `cell`,
///   inputs + products + cell * peephole
struct GateSums {
  /// Where the gate starts in a row.
  int64_t first = 0;
  const float* reset = nullptr;
  const float* cell = nullptr;
  /// The bias or the peephole, which serves every row.
  const float* by_unit = nullptr;
  float* sums = nullptr;
};

/// The rest of a step of an LSTM whose activations are sigmoid, tanh and tanh.
struct LstmStep {
  /// Where each gate starts in a row. If `admit` or `keep` is negative, it is one minus the other.
  int64_t admit = 0;
  int64_t keep = 0;
  int64_t candidate = 0;
  int64_t output = 0;
  /// One row, in the same order. May be null.
  const float* peepholes = nullptr;
  float* cell = nullptr;
  float min = 0;
  float max = 0;
  float* hidden = nullptr;
};

/// `state = keep * state + admit * candidate`, over whole vectors. A gate that is null is one minus
/// the other.
struct Blend {
  int64_t count = 0;
  const float* keep = nullptr;
  const float* admit = nullptr;
  const float* candidate = nullptr;
  float* state = nullptr;
  float min = 0;
  float max = 0;
};

struct RecurrentKernels {
  int panel_width;
  /// A row's results don't depend on the other rows.
  void (*multiply)(const StateGemm&);

  // These are for the usual activations. A GRU's gates are update, reset and candidate.
  void (*finish_lstm)(const CellRows&, const LstmStep&);
  /// Writes the reset gate times the state or, with a `bias`, times that plus the candidate's
  /// product.
  void (*reset_gru)(const CellRows&, const float* bias, const float* hidden, float* reset);
  /// Unless it is null, `reset` stands in for the candidate's product.
  void (*finish_gru)(const CellRows&, const float* reset, float* hidden);

  // Any other cell is made of these and of element-wise kernels.
  void (*sum_gate)(const CellRows&, const GateSums&);
  void (*blend)(const Blend&);

  /// Adds its bias to the dot product of each of `units` dense rows with the same row of weights.
  void (*filter)(const float* rows, const float* weights, const float* bias, int64_t units,
                 int64_t length, float* sums);
  const struct IntegerCellKernels& integers;
};

// ---- LiteRT's integer cells, one sequence at a time ----

/// The products of int8 weights with a state. Both arrays are padded.
struct IntegerProducts {
  const int32_t* sums = nullptr;
  /// What takes the state's zero point out of each.
  const int32_t* corrections = nullptr;
};

/// Rescales a gate's three terms, and adds them with saturation.
struct IntegerGateSums {
  int64_t units = 0;
  const int32_t* inputs = nullptr;
  IntegerProducts products;
  const int16_t* peephole = nullptr;
  /// These two are padded.
  const int16_t* cell = nullptr;
  int16_t* sums = nullptr;
  FixedMultiplier from_input;
  FixedMultiplier from_products;
  FixedMultiplier from_peephole;
};

struct Moments {
  int64_t sum = 0;
  int64_t sum_of_squares = 0;
};

/// A gate's layer norm, in place.
struct IntegerNorm {
  int64_t units = 0;
  /// Padded.
  int16_t* sums = nullptr;
  /// It has 10 more bits than the sums.
  int32_t mean = 0;
  FixedMultiplier inverse_deviation;
  const int16_t* scales = nullptr;
  const int32_t* biases = nullptr;
  FixedMultiplier to_gate;
};

/// As `Blend`, with gates in Q0.15. Every array is padded, and only `admit` may be null.
struct IntegerBlend {
  int64_t units = 0;
  const int16_t* keep = nullptr;
  const int16_t* admit = nullptr;
  const int16_t* candidate = nullptr;
  int16_t* cell = nullptr;
  /// The power of two that the cell's scale is.
  int exponent = 0;
  int32_t min = 0;
  int32_t max = 0;
};

/// Where int32 sums are to go as int8.
struct IntegerState {
  int64_t count = 0;
  FixedMultiplier multiplier;
  int32_t zero_point = 0;
  int32_t min = INT8_MIN;
  int32_t max = INT8_MAX;
  /// Padded.
  int8_t* values = nullptr;
};

inline constexpr int64_t longest_filter = 1 << 16;

struct IntegerCellKernels {
  void (*sum_gate)(const IntegerGateSums&);
  Moments (*moments)(const int16_t* values, int64_t count);
  void (*normalize)(const IntegerNorm&);
  /// `fixed_point::gate_sigmoid` and `gate_tanh`, for padded arrays that may be the same.
  void (*sigmoid)(const int16_t* from, int16_t* to, int64_t count);
  void (*tanh)(const int16_t* from, int16_t* to, int64_t count, int integer_bits);
  void (*blend)(const IntegerBlend&);
  /// Stores the products of two padded arrays.
  void (*store_products)(const int16_t* a, const int16_t* b, const IntegerState&);
  /// Stores each product plus its bias.
  void (*store_projection)(const IntegerProducts&, const int32_t* bias, const IntegerState&);
  /// As `RecurrentKernels::filter`, for rows shorter than `longest_filter`. The sums saturate.
  void (*filter)(const int16_t* rows, const int16_t* weights, const int32_t* bias, int64_t length,
                 const IntegerState& results);
};

}  // namespace ulna::kernels
