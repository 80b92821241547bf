#pragma once

#include "formats/onnx/node_reader.hpp"

namespace ulna::onnx {

/// The pool inside ONNX Runtime's QLinearAveragePool. Unlike ONNX's own, it heeds `ceil_mode` under
/// VALID padding, and with `count_include_pad` always divides by the whole window.
Lower read_contrib_average_pool(NodeReader& reader);

}  // namespace ulna::onnx
