#pragma once

#include <cstddef>
#include <cstdint>

// The contract of the kernels that sum products: matrix products, convolutions and depthwise
// convolutions. They work in units of four bytes, each holding one, two or four numbers that a
// single instruction multiplies by their weights and adds to one 32-bit sum. Strides are in bytes.

namespace ulna::kernels {

inline constexpr int unit_bytes = 4;

/// Kernels treat all 8-bit data as unsigned, and flip the top bit of signed values on the way in
/// and out. The other members are in those unsigned terms.
struct ByteEncoding {
  uint8_t flip = 0;
  uint8_t zero_point = 0;
  uint8_t min = 0;
  uint8_t max = 255;
};

enum class Activation : uint8_t { none, prelu, hard_swish };

/// How an integer sum becomes a result.
enum class Rescaling : uint8_t {
  none,         ///< It is stored as int32.
  nearest,      ///< By one float multiply.
  fixed_point,  ///< As `fixed_point::rescale` does.
  /// The same in fewer steps, if every exponent is negative and negative results are clamped.
  fixed_point_rectified,
  /// As `fixed_point::rescale_once` does, if every exponent is negative.
  fixed_point_once,
};

/// A quicker start to `Rescaling::nearest`. Where a sum's products total less than `reach` in size,
/// it can grow in the low bits of a float, which then needs no converting. The rescaled sum must be
/// below `result_limit` in size.
struct SmallSums {
  /// The bits of 1.5 * 2^23. Floats near it are the integers, in order.
  static constexpr int32_t rounder = 0x4B400000;
  static constexpr int32_t reach = (1 << 22) - 128;
  static constexpr int32_t result_limit = 32000;

  /// Bits near `rounder`, which stand in for the bias. Null if sums aren't small.
  const int32_t* starts = nullptr;
  /// What must be added to each of those floats to give its bias.
  const float* addends = nullptr;
};

/// What happens to sums before they leave the registers. Each array has an entry for each channel,
/// and then at least a vector's worth of padding.
struct EpilogueParams {
  /// Floats or int32, as the sums are. May be null.
  const std::byte* bias = nullptr;

  // Floats get their residual, are clamped, and are then activated.
  float min = -__builtin_inff();
  float max = __builtin_inff();
  Activation activation = Activation::none;
  const float* slopes = nullptr;

  // Sums of float16. Residuals are float32, and results may be either.
  bool gives_float16 = false;
  /// If set, sums are one piece, results are float16, and there is no residual. All the work is
  /// then done in float16.
  const std::byte* float16_bias = nullptr;
  /// After so many bytes of a row, a GEMM adds its sums to totals of float32.
  int64_t float16_piece_bytes = 0;

  // Integers.
  Rescaling rescaling = Rescaling::none;
  /// Whether any multiplier is 1 or more, which needs care against overflow.
  bool amplifies = false;
  ByteEncoding encoding{};
  const float* multipliers = nullptr;
  const int32_t* mantissas = nullptr;
  const int32_t* exponents = nullptr;
  /// Minus the zero point that weights have kept, if any. Sums gain this times the sum of their
  /// row.
  const int32_t* weight_offsets = nullptr;
  /// For gathered rows, the sum of each filter's weights, less their zero points.
  const int32_t* weight_sums = nullptr;
  SmallSums small_sums{};
};

/// The same for int32 sums that meet operands of the run, as those of a dynamically quantised
/// product do. They are stored as the floats `sum * scale + addend`.
struct DynamicEpilogueParams {
  const float* scales = nullptr;
  const float* addends = nullptr;
};

/// Rows of results, and of a float residual to add to them.
struct Results {
  std::byte* data = nullptr;
  int64_t stride = 0;
  /// The index in `EpilogueParams`'s arrays of the first column.
  int64_t channel = 0;
  int64_t columns = 0;

  const std::byte* residual = nullptr;
  int64_t residual_stride = 0;
  /// Columns past these have no residual.
  int64_t residual_columns = 0;

  const DynamicEpilogueParams* dynamic = nullptr;
};

/// Consecutive units of the input, `offset` bytes from the start of a row.
struct Run {
  int64_t offset = 0;
  int64_t units = 0;
};

/// How a panel is split, for the kernels of bursts.hpp.
struct Bursts;
/// For those of gathered.hpp.
struct GatheredRows;

/// A general matrix multiply, of rows by one panel of weights. A row is the runs laid end to end,
/// so a convolution reads its windows where they lie.
struct Gemm {
  const std::byte* input = nullptr;
  int64_t rows = 0;
  int64_t stride = 0;
  /// After each `width` rows, the input skips `gap` more bytes to reach the next line of an image.
  int64_t width = INT64_MAX;
  int64_t gap = 0;
  const Run* runs = nullptr;
  int64_t run_count = 0;
  /// The bytes at the end of each run that have no weights. `Packing::numbers` doesn't read them.
  int64_t spare_bytes = 0;

  /// In their `Packing`, for as many whole vectors of filters as cover `results.columns`.
  const std::byte* weights = nullptr;
  /// What the next call will read. The kernel fetches it a little at a time.
  const std::byte* upcoming = nullptr;
  int64_t upcoming_bytes = 0;
  Results results;
  /// For bytes whose weights keep a zero point, the sum of each row's numbers. The kernel may read
  /// `DotKernels::tile_rows` entries past the last.
  const int32_t* row_sums = nullptr;
  const Bursts* bursts = nullptr;
  const GatheredRows* gathered = nullptr;
};

/// One dense row by several panels of the same width. Reading the weights takes all the time, and a
/// processor fetches a few streams much faster than one.
struct Gemv {
  static constexpr int max_panels = 4;

  const std::byte* input = nullptr;
  int64_t units = 0;
  const GatheredRows* gathered = nullptr;
  int panels = 0;
  const std::byte* weights[max_panels]{};
  Results results[max_panels];
};

/// Part of one output line of a depthwise convolution with at least `depthwise_channels`.
struct Depthwise {
  /// The first pixel of each line under the window. Kernels that have `interleave` take the lines
  /// of units that it makes. The others take whole groups of `depthwise_lines`, as they are stored.
  const std::byte* const* lines = nullptr;
  int64_t line_count = 0;
  /// The pixels in each line, and the distance between them.
  int64_t width = 0;
  int64_t pixel_stride = 0;
  /// Beyond those, units read as `padding`, and stored lines as the start of `padding_line`.
  uint32_t padding = 0;
  const std::byte* padding_line = nullptr;
  /// How 8-bit data in stored lines would be staged.
  ByteEncoding encoding{};

  int64_t pixels = 0;
  /// The column under the first tap of the first output pixel.
  int64_t origin = 0;
  int64_t window_width = 0;
  int64_t stride = 1;
  int64_t dilation = 1;

  /// [blocks of channels][groups of lines][window_width][channels][lines], with `weight_stride`
  /// between blocks. The last block overlaps the one before, so that it ends with the last channel.
  const std::byte* weights = nullptr;
  int64_t weight_stride = 0;

  Results results;
};

/// Turns 8-bit elements into the numbers that units hold, or copies those that need no change.
struct Staging {
  const std::byte* from = nullptr;
  int64_t from_stride = 0;
  std::byte* to = nullptr;
  int64_t to_stride = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  ByteEncoding encoding{};
};

/// The order of a panel's weights.
enum class Packing : uint8_t {
  /// For each unit of a row, that unit of each filter.
  units,
  /// The same, with a run's units padded to an even number.
  even_units,
  /// As `units`, but each vector has the first number of all its units, and then the second.
  split_units,
  /// For each two units of a run, both of them for each filter. A lone last one is padded.
  unit_pairs,
  /// For each number of a row, that number of each filter.
  numbers,
  /// Four units of a run are two halves of four pairs of bytes, and have four rows of the panel. In
  /// row `t`, pair `j` of each half of a vector is pair `j ^ t ^ t / 2` of that half for filter
  /// `j`.
  /// The units that are left over are split.
  swapped_pairs,
};

/// The kernels for one kind of unit.
struct DotKernels {
  static constexpr int max_vectors = 4;

  const char* name;
  int numbers_per_unit;
  int lanes;
  /// The vectors in a panel: the most that work, and the fastest.
  int widest_panel;
  int best_panel;
  /// The rows that one tile covers, by the vectors in the panel less one.
  int tile_rows[max_vectors];
  Packing packing;
  /// Whether units hold signed bytes. The encoding for staging must then flip unsigned data.
  bool signed_bytes;
  bool takes_small_sums;
  /// The channels in a block of a depthwise kernel's weights, and the lines in a group.
  int depthwise_channels;
  int depthwise_lines;

  void (*gemm)(const Gemm&, const EpilogueParams&);
  /// Gives the same bits as `gemm`. It may be null.
  void (*gemv)(const Gemv&, const EpilogueParams&);
  void (*depthwise)(const Depthwise&, const EpilogueParams&);
  /// Multiplies in registers alone, to measure the processor's limit. Gives the count of products.
  int64_t (*spin)(int64_t steps);
  void (*stage)(const Staging&);
  /// Null if `depthwise` reads its input where it lies. Otherwise, unit `i` of `to` gets element
  /// `i` of each of `numbers_per_unit` lines. `to` must have room for `count` rounded up to a
  /// multiple of `4 * lanes`.
  void (*interleave)(const std::byte* const* lines, int64_t count, ByteEncoding, std::byte* to);
};

}  // namespace ulna::kernels
