#pragma once

#include <ulna/backend/ops/attention.hpp>
#include <ulna/backend/ops/blocks.hpp>
#include <ulna/backend/ops/classifiers.hpp>
#include <ulna/backend/ops/detection.hpp>
#include <ulna/backend/ops/elementwise.hpp>
#include <ulna/backend/ops/fourier.hpp>
#include <ulna/backend/ops/indexing.hpp>
#include <ulna/backend/ops/integer.hpp>
#include <ulna/backend/ops/movement.hpp>
#include <ulna/backend/ops/normalization.hpp>
#include <ulna/backend/ops/opaque.hpp>
#include <ulna/backend/ops/pooling.hpp>
#include <ulna/backend/ops/products.hpp>
#include <ulna/backend/ops/quantization.hpp>
#include <ulna/backend/ops/random.hpp>
#include <ulna/backend/ops/recurrent.hpp>
#include <ulna/backend/ops/reductions.hpp>
#include <ulna/backend/ops/resampling.hpp>
#include <ulna/backend/ops/strings.hpp>

// The core operators, which `NodeView::as` gives. Images are channels-last. Axes count from 0 and
// are never negative. Optional inputs come last, and are shown in parentheses.
//
// "Encoded" marks an operator whose result may have an `Encoding` other than its first input's.
// Only those, `Lookup...`, `Quantized...`, recurrent layers and the operators that merely move
// elements (Reshape, View, Concat, Pad, Gather..., Select, Clamp, extrema) take quantised tensors,
// and the movers don't look at quantisation: all their data operands must share one.
//
// `fields` names an operator's attributes for printing, hashing, saving and `NodeView`. Saved
// models and plug-ins depend on those names, on `name` and on the enumerators' names, so none may
// change.
