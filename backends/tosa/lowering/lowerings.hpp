#pragma once

#include "backends/tosa/lowering/site.hpp"

// The TOSA form of each kind of core node. Each gives the node's first output.

namespace ulna::tosa {

// windows.cpp

Term emit_conv(const Site& site);
Term emit_transposed_conv(const Site& site);
Term emit_mat_mul(const Site& site);
Term emit_pool(const Site& site);
Term emit_resize(const Site& site);

/// `a` [..., M, K] by `b` [..., K, N], whose batch axes broadcast.
Term multiply_matrices(Emitter& e, const Term& a, const Term& b, const Term& a_zero,
                       const Term& b_zero);
/// The sums of an integer image, less `zero`, over the whole of each of its channels.
Term sum_image(Emitter& e, const Term& image, const Term& zero);

// elementwise.cpp

Term emit_unary(const Site& site);
Term emit_binary(const Site& site);
Term emit_select(const Site& site);
Term emit_clamp(const Site& site);
Term emit_cast(const Site& site);
Term emit_quantize(const Site& site);
Term emit_dequantize(const Site& site);
Term emit_rescale(const Site& site);
Term emit_lookup(const Site& site);

// axes.cpp

Term emit_reduce(const Site& site);
Term emit_softmax(const Site& site);
Term emit_normalize(const Site& site);
Term emit_top_k(const Site& site);
/// Its second output.
Term emit_top_index(const Site& site);
Term float_softmax(Emitter& e, Term x, int axis, double beta, bool log);

// attention.cpp

Term emit_attention(const Site& site);

// movement.cpp

Term emit_reshape(const Site& site);
Term emit_view(const Site& site);
Term emit_concat(const Site& site);
Term emit_pad(const Site& site);
Term emit_gather(const Site& site);

}  // namespace ulna::tosa
