#pragma once

#include "backends/cpu/kernels/attention.hpp"
#include "backends/cpu/kernels/dots.hpp"
#include "backends/cpu/kernels/folds.hpp"
#include "backends/cpu/kernels/magnitude.hpp"
#include "backends/cpu/kernels/maps.hpp"
#include "backends/cpu/kernels/moves.hpp"
#include "backends/cpu/kernels/strips.hpp"
#include "backends/cpu/kernels/winograd.hpp"

// Kernels never allocate, throw or start threads, and touch no byte beyond their operands.

namespace ulna::kernels {

// Each of these has a header of its name, which only its own workloads need.
struct BurstKernels;
struct FourierKernels;
struct GatheredKernels;
struct NineTaps;
struct NormalizationKernels;
struct PoolingKernels;
struct RecurrentKernels;
struct ResamplingKernels;
struct UnpackedKernels;

inline constexpr int pair_distance = 8;

/// The kernels that sum products, for each kind of unit.
struct Products {
  const DotKernels& floats;
  /// Pairs of int16. Staging takes 8-bit data, and subtracts its zero point.
  const DotKernels& shorts;
  /// Four bytes times four signed ones. Null where no instruction does that exactly.
  const DotKernels* bytes = nullptr;
  /// The same, where the instruction is exact only for small weights or inputs. Otherwise null.
  const BurstKernels* bursts = nullptr;
  const GatheredKernels* gathered = nullptr;
  /// For the commonest depthwise layers on those processors. Otherwise null.
  void (*nine_taps)(const NineTaps&) = nullptr;
  /// The same, where two products share 16 bits, so that two weights of -128 mustn't meet. Those
  /// that do meet are at most `pair_distance` apart in a filter. Otherwise null.
  const DotKernels* pairs = nullptr;
  /// Pairs of float16, with sums of the same. Null where there is no such arithmetic.
  const DotKernels* float16s = nullptr;
  /// Pairs of bfloat16, staged from floats, with no depthwise kernel. Null where there are none.
  const DotKernels* bfloat16s = nullptr;
  /// Depthwise kernels for groups of four channels, whose blocks have [lines][units of a group]
  /// [window_width][channels] of weights. Null where four channels fill a vector anyway.
  const DotKernels* float_quads = nullptr;
  const DotKernels* short_quads = nullptr;
  /// Whether `bytes` go no more than twice as fast as `shorts`.
  bool has_quick_shorts = false;
};

/// The kernels of one instruction set.
struct Kernels : Products {
  const FloatStrips& float_strips;
  /// For codes of four bits, and of eight.
  const IntegerStrips& nibble_strips;
  const IntegerStrips& byte_strips;
  const Winograd& winograd;
  const FloatMaps& float_maps;
  const ByteMaps& byte_maps;
  const Folds& folds;
  const Moves& moves;
  const AttentionKernels& attention;
  const FourierKernels& fourier;
  const NormalizationKernels& normalization;
  const PoolingKernels& pooling;
  const RecurrentKernels& recurrent;
  const ResamplingKernels& resampling;
  const UnpackedKernels& unpacked;
  LargestMagnitude& largest_magnitude;
  /// A set with shorter vectors, for tensors with too few channels to fill these. May be null.
  const Kernels* narrower;
};

}  // namespace ulna::kernels

/// The tables that the files in generic/ define, in the namespace of each instruction set.
#define ULNA_DECLARE_KERNELS(isa)                  \
  namespace ulna::kernels::isa {                   \
  extern const DotKernels float_dots;              \
  extern const DotKernels short_dots;              \
  extern const DotKernels byte_dots;               \
  extern const DotKernels pair_dots;               \
  extern const DotKernels float16_dots;            \
  extern const DotKernels in_order_float_dots;     \
  extern const DotKernels in_order_byte_dots;      \
  extern const DotKernels in_order_float16_dots;   \
  extern const BurstKernels bursts;                \
  extern const GatheredKernels gathered;           \
  void nine_taps(const NineTaps&);                 \
  extern const DotKernels float_quads;             \
  extern const DotKernels short_quads;             \
  extern const DotKernels bfloat16_dots;           \
  DotKernels byte_tiles();                         \
  DotKernels bfloat16_tiles();                     \
  extern const FloatStrips float_strips;           \
  extern const IntegerStrips nibble_strips;        \
  extern const IntegerStrips byte_strips;          \
  extern const Winograd winograd;                  \
  extern const FloatMaps float_maps;               \
  extern const ByteMaps byte_maps;                 \
  extern const Folds folds;                        \
  extern const Moves moves;                        \
  extern const AttentionKernels attention;         \
  extern const FourierKernels fourier;             \
  extern const NormalizationKernels normalization; \
  extern const PoolingKernels pooling;             \
  extern const RecurrentKernels recurrent;         \
  extern const ResamplingKernels resampling;       \
  extern const UnpackedKernels unpacked;           \
  LargestMagnitude largest_magnitude;              \
  }
