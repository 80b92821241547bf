#pragma once

#include "backends/tosa/lowering/site.hpp"

// The TOSA form of each kind of core node. Each gives the node's first output.

namespace ulna::tosa {

// windows.cpp

Operand emit(const op::Conv& op, const Site& site);
Operand emit(const op::TransposedConv& op, const Site& site);
Operand emit(const op::MatMul& op, const Site& site);
Operand emit(const op::Pool& op, const Site& site);
Operand emit(const op::Resize& op, const Site& site);

/// `a` [..., M, K] by `b` [..., K, N], whose batch axes broadcast.
Operand multiply_matrices(Emitter& e, const Operand& a, const Operand& b, const Operand& a_zero,
                          const Operand& b_zero);
/// The sums of an integer image, less `zero`, under each place of `window`.
Operand sum_windows(Emitter& e, const Operand& x, const Window& window, const Operand& zero);

// elementwise.cpp

Operand emit(const op::Unary& op, const Site& site);
Operand emit(const op::Binary& op, const Site& site);
Operand emit(const op::Select& op, const Site& site);
Operand emit(const op::Clamp& op, const Site& site);
Operand emit(const op::Cast& op, const Site& site);
Operand emit(const op::Quantize& op, const Site& site);
Operand emit(const op::Dequantize& op, const Site& site);
Operand emit(const op::Rescale& op, const Site& site);
Operand emit(const op::Lookup& op, const Site& site);

// axes.cpp

Operand emit(const op::Reduce& op, const Site& site);
Operand emit(const op::Softmax& op, const Site& site);
Operand emit(const op::Normalize& op, const Site& site);
Operand emit(const op::TopK& op, const Site& site);
/// Its second output.
Operand top_index(const op::TopK& op, const Site& site);
Operand float_softmax(Emitter& e, Operand x, int axis, double beta, bool log);

// attention.cpp

Operand emit(const op::Attention& op, const Site& site);
Operand emit(const op::Rotary& op, const Site& site);

// movement.cpp

Operand emit(const op::Reshape& op, const Site& site);
Operand emit(const op::View& op, const Site& site);
Operand emit(const op::Concat& op, const Site& site);
Operand emit(const op::Pad& op, const Site& site);
Operand emit(const op::Gather& op, const Site& site);

}  // namespace ulna::tosa
