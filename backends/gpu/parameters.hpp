#pragma once

// What the host tells the kernels. This is compiled as C++ and as OpenCL C, and
// gles/parameters.cmake makes GLSL of it, so it keeps to `int` and `float`. Offsets and strides
// count elements.

#ifdef __cplusplus
namespace ulna::gpu {
#endif

// NOLINTBEGIN(performance-enum-size, readability-identifier-naming)

enum { most_axes = 8, most_operands = 4, most_operations = 32 };

enum Element { of_float, of_half, of_char, of_uchar, of_short, of_int, of_long, of_bool };

/// Nested loops, outermost first, and where each operand is within them.
struct Loops {
  int rank;
  int extents[most_axes];
  int starts[most_operands];
  int strides[most_operands][most_axes];
};

/// A window along one axis of an image.
struct Slide {
  int input;
  int output;
  int size;
  int stride;
  int dilation;
  int padding;
};

enum Activation { no_activation, sloped_activation, hard_swish_activation };

/// A convolution or matrix product. Its table starts with the channels' biases.
struct Product {
  struct Slide rows;
  struct Slide columns;
  int images;
  /// Of one group.
  int channels;
  int filters;
  int input_stride;
  int output_stride;
  /// Where the table has the channels' slopes or multipliers, the `Part`s of gemm.hpp, and one
  /// pixel of what stands for zero.
  int factors;
  int parts;
  int padding;

  /// 8-bit input stands for `(bits ^ flip) - input_zero`.
  int flip;
  int input_zero;
  /// Whether integer sums are rescaled to 8 bits.
  int rescales;
  float output_zero;
  float min;
  float max;
  int has_residual;
  int activation;
};

/// Matrices that become panels of weights in each run.
struct Packing {
  int depth;
  int filters;
  int depth_stride;
  int filter_stride;
  int panel_width;
  int flip;
  int zero;
};

struct Pooling {
  struct Slide rows;
  struct Slide columns;
  int images;
  int channels;
  int input_type;
  int output_type;
  int averages;
  /// The input indices that an average counts, as first and end, for rows and then columns.
  int counted[4];
  float input_zero;
  float output_zero;
  float min;
  float max;
};

/// Where a resize reads: `fraction` of the way from `low` to `high`.
struct Sample {
  int low;
  int high;
  float fraction;
};

struct Resizing {
  struct Slide rows;
  struct Slide columns;
  int images;
  int channels;
  int type;
};

/// A tensor as [outer, length, inner], which has `outer * inner` lines.
struct Lines {
  int count;
  int length;
  int inner;
};

enum Fold { by_sum, by_product, by_minimum, by_maximum };

struct Reduction {
  struct Lines lines;
  int fold;
  int input_type;
  int output_type;
  float input_zero;
  float multiplier;
  float output_zero;
};

struct Softmax {
  struct Lines lines;
  float beta;
  int is_log;
  int zeroes_undefined;
  /// Over the lines, unless its rank is 0.
  struct Loops mask;
  int mask_step;
  float masked_below;
  int zeroes_masked;
};

/// The second product of an attention, with a line of weights for each query of each head.
struct MaskedSums {
  /// Over the lines: where each starts in the mask, in the values and in the results.
  struct Loops lines;
  int keys;
  int depth;
  int mask_step;
  int value_step;
  float masked_below;
};

struct Rotation {
  /// Over the heads: where the angles of each start.
  struct Loops heads;
  int depth;
  int pairs;
  int adjacent;
};

struct ByteSoftmax {
  struct Lines lines;
  int input_type;
  int output_type;
  float output_scale;
  float output_zero;
};

struct Normalization {
  struct Lines lines;
  float epsilon;
  int centered;
  /// How many of a scale and a bias there are, each with an entry for each place in a line.
  int parameters;
};

// clang-format off
enum Code {
  // Of x and y.
  op_load, op_add, op_subtract, op_multiply, op_divide, op_power, op_minimum, op_maximum, op_prelu,
  op_equal, op_not_equal, op_less, op_less_equal, op_and, op_or, op_xor, op_select,
  // Of x, `a` and `b`.
  op_clamp, op_center_and_scale, op_encode, op_hard_sigmoid, op_elu,
  // Of x.
  op_abs, op_sign, op_ceil, op_floor, op_round, op_sqrt, op_rsqrt, op_exp, op_log, op_erf, op_sin,
  op_cos, op_tanh, op_sigmoid, op_softplus, op_gelu, op_gelu_tanh, op_swish, op_hard_swish,
};
// clang-format on

/// One step of a chain, which changes x. Its y is `(operand - a) * b`, or `a` if `operand` is -1.
struct Operation {
  int code;
  int operand;
  /// Whether x and y change places first.
  int swapped;
  float a;
  float b;
};

struct Mapping {
  struct Loops loops;
  int types[most_operands];
  int output_type;
  /// For a chain, how many operations it has. For whole numbers, the one `Code`.
  int work;
};

struct Chain {
  struct Mapping mapping;
  struct Operation operations[most_operations];
};

/// A texture that becomes an image of `rows` by `columns`. Each channel is `(pixel - mean) /
/// deviation`, in the steps of the image's type.
struct Picture {
  int rows;
  int columns;
  int channels;
  int pixel_stride;
  int channel_stride;
  int is_bgr;
  int is_bottom_first;
  float mean[4];
  float deviation[4];
  int type;
  float scale;
  float zero;
};

/// Data as [batches, outer, extents..., inner], and indices as [batches, count, depth].
struct Gathering {
  int batches;
  int outer;
  int count;
  int inner;
  int depth;
  int extents[most_axes];
  int index_type;
  /// Added to each index of a table.
  int bias;
  int type;
};

// NOLINTEND(performance-enum-size, readability-identifier-naming)

#ifdef __cplusplus
}  // namespace ulna::gpu
#endif
