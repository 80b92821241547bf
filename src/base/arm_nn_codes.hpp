#pragma once

#include <cstdint>

// The numbers in Arm NN's files. They are here because compat/armnn writes them too, for networks
// that are built in code, and may include no reader.

namespace ulna::arm_nn {

inline constexpr const char* identifier = "ARMN";

/// Which table a layer is.
enum class Kind : uint8_t {
  activation = 1,
  addition,
  batch_to_space,
  batch_normalization,
  constant,
  convolution_2d,
  depthwise_convolution,
  fully_connected,
  input,
  multiplication,
  output,
  permute,
  pooling_2d,
  reshape,
  softmax,
  space_to_batch,
  division,
  minimum,
  equal,
  maximum,
  normalization,
  pad,
  rsqrt,
  floor,
  greater,
  resize_bilinear,
  subtraction,
  strided_slice,
  gather,
  mean,
  merger,
  l2_normalization,
  splitter,
  detection,
  lstm,
  quantized_lstm,
  quantize,
  dequantize,
  merge,
  branch,
  concat,
  space_to_depth,
  prelu,
  transposed_convolution,
  resize,
  stack,
  abs,
  arg_min_max,
  slice,
  depth_to_space,
  instance_normalization,
  log_softmax,
  comparison,
  stand_in,
  unary,
  transpose,
  qlstm,
  fill,
  rank,
  logical_binary,
  reduce,
  cast,
  shape,
  sequence_lstm,
  channel_shuffle,
  convolution_3d,
  pooling_3d,
  gather_nd,
  batch_matmul,
  binary,
  reverse,
  tile,
  scatter_nd,
  /// Ulna's own code, since Arm NN can't save this layer.
  broadcast_to = 200,
};

enum class Element : uint8_t {
  float16,
  float32,
  old_uint8,
  int32,
  boolean,
  old_int16,
  uint8,
  int16,
  int8,
  symmetric_int8,
  int64,
  /// Ulna's own code too.
  bfloat16 = 100,
};

enum class Layout : uint8_t { nhwc, nchw, ndhwc, ncdhw };
enum class Dimensionality : uint8_t { unknown, listed, scalar };

}  // namespace ulna::arm_nn
