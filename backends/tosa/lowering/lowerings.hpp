#pragma once

#include "backends/tosa/lowering/site.hpp"

// The TOSA form of each kind of core node. Each gives the node's first output.

namespace ulna::tosa {

// windows.cpp

Operand emit_conv(const Site& site);
Operand emit_transposed_conv(const Site& site);
Operand emit_mat_mul(const Site& site);
Operand emit_pool(const Site& site);
Operand emit_resize(const Site& site);

/// `a` [..., M, K] by `b` [..., K, N], whose batch axes broadcast.
Operand multiply_matrices(Emitter& e, const Operand& a, const Operand& b, const Operand& a_zero,
                          const Operand& b_zero);
/// The sums of an integer image, less `zero`, over the whole of each of its channels.
Operand sum_image(Emitter& e, const Operand& image, const Operand& zero);

// elementwise.cpp

Operand emit_unary(const Site& site);
Operand emit_binary(const Site& site);
Operand emit_select(const Site& site);
Operand emit_clamp(const Site& site);
Operand emit_cast(const Site& site);
Operand emit_quantize(const Site& site);
Operand emit_dequantize(const Site& site);
Operand emit_rescale(const Site& site);
Operand emit_lookup(const Site& site);

// axes.cpp

Operand emit_reduce(const Site& site);
Operand emit_softmax(const Site& site);
Operand emit_normalize(const Site& site);
Operand emit_top_k(const Site& site);
/// Its second output.
Operand emit_top_index(const Site& site);
Operand float_softmax(Emitter& e, Operand x, int axis, double beta, bool log);

// attention.cpp

Operand emit_attention(const Site& site);

// movement.cpp

Operand emit_reshape(const Site& site);
Operand emit_view(const Site& site);
Operand emit_concat(const Site& site);
Operand emit_pad(const Site& site);
Operand emit_gather(const Site& site);

}  // namespace ulna::tosa
