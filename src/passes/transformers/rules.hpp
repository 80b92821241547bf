#pragma once

#include "passes/editor.hpp"

// Rewrites that put together again the float32 composites that exporters take apart.

namespace ulna::passes {

// gelu.cpp

/// GELU, through the error function or its tanh approximation.
Replacement recognize_gelu(Editor& editor, const Node& node);

// normalization.cpp

/// Layer norm and RMS norm.
Replacement recognize_normalization(Editor& editor, const Node& node);
/// A constant scale or bias into the normalisation before it.
Replacement fold_into_normalization(Editor& editor, const Node& node);

// softmax.cpp

/// `exp(x - max(x)) / sum(exp(x - max(x)))`.
Replacement recognize_softmax(Editor& editor, const Node& node);
/// `x - max(x) - log(sum(exp(x - max(x))))`, in float64 too. Whole, it keeps results near 0.
Replacement recognize_log_softmax(Editor& editor, const Node& node);

// attention.cpp

/// Two matrix products around a softmax, with any scalings and masks between them.
Replacement recognize_attention(Editor& editor, const Node& node);
/// The transpositions that split heads before an attention, and join them after it.
Replacement fold_head_transpositions(Editor& editor, const Node& node);

}  // namespace ulna::passes
