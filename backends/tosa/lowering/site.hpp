#pragma once

#include <cstdint>
#include <span>

#include <ulna/backend/elements.hpp>
#include <ulna/backend/graph_view.hpp>

#include "backends/tosa/emitter.hpp"
#include "base/function_ref.hpp"
#include "ops/fixed_point/multiplier.hpp"

// TOSA computes only on signed integers, so a uint8 tensor is held as int8, with its values, zero
// point and bounds all 128 less.

namespace ulna::tosa {

using fixed_point::Multiplier;

/// How a tensor is held. Throws for a type that TOSA has no room for.
Type type_of(DataType type);
/// What a stored value exceeds the one that TOSA holds by.
inline int excess_of(DataType type) {
  return type == DataType::uint8 ? 128 : 0;
}
inline int32_t zero_point_of(const TensorInfo& info, int64_t channel = 0) {
  return info.quantization.zero_point(channel) - excess_of(info.type);
}
/// Its elements are read only if the graph is written.
Operand constant_of(const Context& context, const TensorView& tensor, Type type);

/// One core node on its way to TOSA operators.
struct Site {
  Emitter& e;
  const NodeView& node;
  FunctionRef<Operand(const TensorView&)> find;
  bool exact;

  Operand input(size_t index = 0) const { return find(node.input(index)); }
  const TensorInfo& info(size_t index = 0) const { return node.input_info(index); }
  const TensorInfo& result() const { return node.output_info(); }
  double scale(size_t index = 0) const { return info(index).quantization.scale(); }
  double result_scale() const { return result().quantization.scale(); }
  /// An input's zero point, as an operand. All its channels must share one.
  Operand zero_point(size_t index = 0) const;

  /// Applies the node's `min` and `max`.
  Operand bounded(const Operand& x) const;
  /// Under `exact`, refuses the node unless it has LiteRT's fixed-point rule and that is `matched`.
  void check_rounding(bool matched = true) const;

  /// `(x - zero) * multiplier + new_zero`, saturated, with one multiplier or one for each channel.
  /// It rounds once, or under `exact` as LiteRT does.
  Operand rescale(const Operand& x, std::span<const Multiplier> multipliers, int32_t zero,
                  Type type, int32_t new_zero) const;
  /// An input less its zero point, times `multiplier`, as int32.
  Operand widen(size_t index, double multiplier) const;
  /// `x * multipliers` in the result's encoding, for any `x`: RESCALE takes only what it can scale
  /// within 31 bits, so larger values are first limited to ones that also saturate.
  Operand narrow(Operand x, std::span<const Multiplier> multipliers) const;
  Operand narrow(const Operand& x, Multiplier multiplier) const {
    return narrow(x, {&multiplier, 1});
  }
  Operand narrow(const Operand& x, double multiplier) const {
    return narrow(x, fixed_point::quantize_multiplier(multiplier));
  }
};

/// The RESCALE operator itself.
Operand add_rescale(Emitter& e, const Operand& x, const Operand& multipliers, const Operand& shifts,
                    int32_t zero, Type type, int32_t new_zero, bool twice);

}  // namespace ulna::tosa
