// The layers and forms that came after release 20.08. Weights are inputs here, so that the test can
// give the same ones to LiteRT.

#include "harness.hpp"

namespace harness {
namespace {

#define ADD(call) [&](Trial& t) { return t->call; }

void elementwise() {
  const Port x{2, 3, 4};
  const Port positive(x.shape, Port::positive);
  const Port truths(x.shape, Port::truth);
  const std::array<const char*, 9> binary{
      "ADD", "DIV", "MAXIMUM", "MINIMUM", "MUL", "SUB", "SQUARED_DIFFERENCE", "POW", "FLOOR_DIV"};
  for (size_t code = 0; code < binary.size(); ++code)
    computes(binary[code], {positive, Port({4}, Port::positive)}, {x},
             ADD(AddElementwiseBinaryLayer(static_cast<BinaryOperation>(code))));
  computes("LOG", {positive}, {x}, ADD(AddElementwiseUnaryLayer(UnaryOperation::Log)));
  computes("SIN", {x}, {x}, ADD(AddElementwiseUnaryLayer(UnaryOperation::Sin)));
  computes("CEIL", {x}, {x}, ADD(AddElementwiseUnaryLayer(UnaryOperation::Ceil)));
  computes("GELU", {x}, {x}, ADD(AddActivationLayer(ActivationFunction::Gelu)));
  computes("LOGICAL_NOT", {truths}, {truths},
           ADD(AddElementwiseUnaryLayer(UnaryOperation::LogicalNot)));
  computes("LOGICAL_AND", {truths, truths}, {truths},
           ADD(AddLogicalBinaryLayer(LogicalBinaryOperation::LogicalAnd)));
  computes("LOGICAL_OR", {truths, truths}, {truths},
           ADD(AddLogicalBinaryLayer(LogicalBinaryOperation::LogicalOr)));
  computes("CAST", {x}, {Port(x.shape, Port::index)}, ADD(AddCastLayer()));
  const std::array<const char*, 5> folds{"SUM", "REDUCE_MAX", "MEAN", "REDUCE_MIN", "REDUCE_PROD"};
  for (size_t code = 0; code < folds.size(); ++code) {
    ReduceDescriptor d;
    d.m_vAxis = {1};
    d.m_ReduceOperation = static_cast<ReduceOperation>(code);
    computes(folds[code], {x}, {{2, 4}}, ADD(AddReduceLayer(d)));
  }
}

void movement() {
  const Port x{2, 6, 4};
  moves("SHAPE", {x}, {Port({3}, Port::index)}, ADD(AddShapeLayer()));
  moves("TILE", {x}, {{4, 6, 12}}, ADD(AddTileLayer(TileDescriptor({2, 1, 3}))));
  moves("BROADCAST_TO", {{1, 4}}, {x}, ADD(AddBroadcastToLayer(x.shape)));
  moves("REVERSE_V2", {x, Port({1}, Port::index, {1})}, {x}, ADD(AddReverseV2Layer()));
  moves("MIRROR_PAD", {{3, 4}}, {{5, 7}},
        ADD(AddPadLayer({{{0, 2}, {2, 1}}, 0, PaddingMode::Reflect})));
  moves("GATHER", {x}, {x}, ADD(AddChannelShuffleLayer({2, 1})));
  moves("GATHER_ND", {x, Port({2, 2}, Port::index, {1, 5, 0, 2})}, {{2, 4}},
        ADD(AddGatherNdLayer()));
  moves("SCATTER_ND", {Port({2}, Port::index, {5, 4}), Port({2, 1}, Port::index, {3, 1}), {2, 4}},
        {{5, 4}}, ADD(AddScatterNdLayer({ScatterNdFunction::Update, false})));
}

void products() {
  computes("BATCH_MATMUL", {{2, 3, 4}, {1, 5, 4}}, {{2, 3, 5}},
           ADD(AddBatchMatMulLayer({false, true})));
  FullyConnectedDescriptor dense;
  dense.m_TransposeWeightMatrix = true;
  computes("FULLY_CONNECTED", {{2, 4}, {3, 4}}, {{2, 3}}, ADD(AddFullyConnectedLayer(dense)));
  Convolution2dDescriptor planar;
  DepthwiseConvolution2dDescriptor depthwise;
  planar.m_DataLayout = depthwise.m_DataLayout = DataLayout::NHWC;
  computes("CONV_2D", {{1, 4, 5, 2}, {3, 2, 2, 2}}, {{1, 3, 4, 3}},
           ADD(AddConvolution2dLayer(planar)));
  computes("DEPTHWISE_CONV_2D", {{1, 4, 5, 2}, {1, 2, 2, 4}}, {{1, 3, 4, 4}},
           ADD(AddDepthwiseConvolution2dLayer(depthwise)));
  Convolution3dDescriptor volume;
  volume.m_StrideZ = 2;
  computes("CONV_3D", {{1, 5, 4, 3, 2}, {3, 2, 1, 2, 4}}, {{1, 2, 3, 3, 4}},
           ADD(AddConvolution3dLayer(volume)));

  // Over one plane, LiteRT's pool of two axes does the same.
  Pooling3dDescriptor pool;
  pool.m_DataLayout = DataLayout::NDHWC;
  pool.m_PoolDepth = pool.m_StrideZ = pool.m_PoolWidth = 2;
  pool.m_PoolHeight = pool.m_StrideY = pool.m_StrideX = 1;
  moves("MAX_POOL_2D", {{1, 4, 1, 3, 2}}, {{1, 2, 1, 2, 2}}, ADD(AddPooling3dLayer(pool)));

  // Its weights come from the same seed as those of the single steps after it.
  LstmDescriptor cell;
  cell.m_ActivationFunc = 4;
  const auto floats = [](const TensorShape& shape) {
    return Port(TensorInfo(shape, DataType::Float32));
  };
  const Port state = floats({2, 4});
  computes("sequence", {floats({2, 3, 5}), state, state}, {state, state, floats({2, 3, 4})},
           ADD(AddUnidirectionalSequenceLstmLayer(cell, cell_of(t, true, false))));
  computes("step", {floats({2, 5}), state, state}, {floats({2, 12}), state, state, state},
           ADD(AddLstmLayer(cell, cell_of(t, true, false))));
}

}  // namespace
}  // namespace harness

int main() try {
  harness::elementwise();
  harness::movement();
  harness::products();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
