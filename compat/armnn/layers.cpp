// Each kind of layer: its slots, and its descriptor's fields in the order of Arm NN's files.

#include "fields.hpp"
#include "network.hpp"

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
namespace armnn {
namespace {

using ulna::arm_nn::Kind;
using ulna::compat::Fields;
using ulna::compat::table;
using Constants = std::vector<const ConstTensor*>;

template <class Descriptor = NullDescriptor>
ulna::compat::Layer* add(INetwork& network, const ulna::compat::LayerForm& form, const char* name,
                         const Descriptor& descriptor = {}, Fields fields = {},
                         const Constants& constants = {}) {
  ulna::compat::LayerContent content{form, name != nullptr ? name : "",
                                     std::make_shared<Descriptor>(descriptor), std::move(fields)};
  for (const ConstTensor* constant : constants)
    content.constants.push_back(ulna::compat::HeldTensor::copy_of(constant));
  return &static_cast<ulna::compat::Network&>(network).layers().add(std::move(content));
}

Constants weights_and_bias(bool has_bias, const ConstTensor& weights,
                           const Optional<ConstTensor>& bias) {
  if (has_bias && !bias) throw InvalidArgumentException("m_BiasEnabled is set, so give a bias");
  return {&weights, has_bias ? &bias.value() : nullptr};
}

Constants float_cell(const LstmInputParams& p) {
  return {p.m_InputToForgetWeights,    p.m_InputToCellWeights,
          p.m_InputToOutputWeights,    p.m_RecurrentToForgetWeights,
          p.m_RecurrentToCellWeights,  p.m_RecurrentToOutputWeights,
          p.m_ForgetGateBias,          p.m_CellBias,
          p.m_OutputGateBias,          p.m_InputToInputWeights,
          p.m_RecurrentToInputWeights, p.m_CellToInputWeights,
          p.m_InputGateBias,           p.m_ProjectionWeights,
          p.m_ProjectionBias,          p.m_CellToForgetWeights,
          p.m_CellToOutputWeights,     p.m_InputLayerNormWeights,
          p.m_ForgetLayerNormWeights,  p.m_CellLayerNormWeights,
          p.m_OutputLayerNormWeights};
}

/// The same, except that the input gate's peephole is with the other two.
Constants integer_cell(const LstmInputParams& operands) {
  Constants constants = float_cell(operands);
  const auto peephole = constants.begin() + 11;
  std::rotate(peephole, peephole + 1, peephole + 4);
  return constants;
}

template <class Descriptor>
std::vector<Fields> views(const Descriptor& d,
                          const uint32_t* (Descriptor::*list)(uint32_t) const) {
  std::vector<Fields> all(d.GetNumViews());
  for (uint32_t view = 0; view < all.size(); ++view)
    all[view] = table(std::vector((d.*list)(view), (d.*list)(view) + d.GetNumDimensions()));
  return all;
}

Fields origins(const OriginsDescriptor& d) {
  return table(d.GetConcatAxis(), d.GetNumViews(), d.GetNumDimensions(),
               views(d, &OriginsDescriptor::GetViewOrigin));
}

}  // namespace

IConnectableLayer* INetwork::AddInputLayer(LayerBindingId binding, Name name) {
  return add(*this, {Kind::input, LayerType::Input, 0, 1, binding}, name);
}

IConnectableLayer* INetwork::AddOutputLayer(LayerBindingId binding, Name name) {
  return add(*this, {Kind::output, LayerType::Output, 1, 0, binding}, name);
}

IConnectableLayer* INetwork::AddConstantLayer(const ConstTensor& tensor, Name name) {
  IConnectableLayer* const layer = add(*this, {Kind::constant, LayerType::Constant, 0, 1}, name,
                                       NullDescriptor(), {}, {&tensor});
  layer->GetOutputSlot(0).SetTensorInfo(tensor.GetInfo());
  return layer;
}

IConnectableLayer* INetwork::AddAbsLayer(Name name) {
  return add(*this, {Kind::abs, LayerType::ElementwiseUnary, 1, 1}, name);
}

IConnectableLayer* INetwork::AddActivationLayer(const ActivationDescriptor& d, Name name) {
  return add(*this, {Kind::activation, LayerType::Activation, 1, 1}, name, d,
             table(d.m_Function, d.m_A, d.m_B));
}

IConnectableLayer* INetwork::AddAdditionLayer(Name name) {
  return add(*this, {Kind::addition, LayerType::Addition, 2, 1}, name);
}

IConnectableLayer* INetwork::AddArgMinMaxLayer(const ArgMinMaxDescriptor& d, Name name) {
  return add(*this, {Kind::arg_min_max, LayerType::ArgMinMax, 1, 1}, name, d,
             table(d.m_Function, d.m_Axis));
}

IConnectableLayer* INetwork::AddBatchMatMulLayer(const BatchMatMulDescriptor& d, Name name) {
  return add(*this, {Kind::batch_matmul, LayerType::BatchMatMul, 2, 1}, name, d,
             table(d.m_TransposeX, d.m_TransposeY, d.m_AdjointX, d.m_AdjointY, d.m_DataLayoutX,
                   d.m_DataLayoutY));
}

IConnectableLayer* INetwork::AddBatchNormalizationLayer(const BatchNormalizationDescriptor& d,
                                                        const ConstTensor& mean,
                                                        const ConstTensor& variance,
                                                        const ConstTensor& beta,
                                                        const ConstTensor& gamma, Name name) {
  return add(*this, {Kind::batch_normalization, LayerType::BatchNormalization, 1, 1}, name, d,
             table(d.m_Eps, d.m_DataLayout), {&mean, &variance, &beta, &gamma});
}

IConnectableLayer* INetwork::AddBatchToSpaceNdLayer(const BatchToSpaceNdDescriptor& d, Name name) {
  return add(*this, {Kind::batch_to_space, LayerType::BatchToSpaceNd, 1, 1}, name, d,
             table(d.m_BlockShape, d.m_Crops, d.m_DataLayout));
}

IConnectableLayer* INetwork::AddBroadcastToLayer(const BroadcastToDescriptor& d, Name name) {
  return add(*this, {Kind::broadcast_to, LayerType::BroadcastTo, 1, 1}, name, d,
             table(d.m_BroadcastToShape));
}

IConnectableLayer* INetwork::AddCastLayer(Name name) {
  return add(*this, {Kind::cast, LayerType::Cast, 1, 1}, name);
}

IConnectableLayer* INetwork::AddChannelShuffleLayer(const ChannelShuffleDescriptor& d, Name name) {
  return add(*this, {Kind::channel_shuffle, LayerType::ChannelShuffle, 1, 1}, name, d,
             table(d.m_Axis, d.m_NumGroups));
}

IConnectableLayer* INetwork::AddComparisonLayer(const ComparisonDescriptor& d, Name name) {
  return add(*this, {Kind::comparison, LayerType::Comparison, 2, 1}, name, d, table(d.m_Operation));
}

IConnectableLayer* INetwork::AddConcatLayer(const OriginsDescriptor& d, Name name) {
  return add(*this, {Kind::concat, LayerType::Concat, d.GetNumViews(), 1}, name, d, origins(d));
}

IConnectableLayer* INetwork::AddConvolution2dLayer(const Convolution2dDescriptor& d, Name name) {
  return add(*this, {Kind::convolution_2d, LayerType::Convolution2d, d.GetNumInputs(), 1}, name, d,
             table(d.m_PadLeft, d.m_PadRight, d.m_PadTop, d.m_PadBottom, d.m_StrideX, d.m_StrideY,
                   d.m_DilationX, d.m_DilationY, d.m_BiasEnabled, d.m_DataLayout));
}

IConnectableLayer* INetwork::AddConvolution2dLayer(const Convolution2dDescriptor& d,
                                                   const ConstTensor& weights,
                                                   const Optional<ConstTensor>& bias, Name name) {
  return add(*this, {Kind::convolution_2d, LayerType::Convolution2d, 1, 1}, name, d,
             table(d.m_PadLeft, d.m_PadRight, d.m_PadTop, d.m_PadBottom, d.m_StrideX, d.m_StrideY,
                   d.m_DilationX, d.m_DilationY, d.m_BiasEnabled, d.m_DataLayout),
             weights_and_bias(d.m_BiasEnabled, weights, bias));
}

IConnectableLayer* INetwork::AddConvolution3dLayer(const Convolution3dDescriptor& d, Name name) {
  return add(*this, {Kind::convolution_3d, LayerType::Convolution3d, d.GetNumInputs(), 1}, name, d,
             table(d.m_PadLeft, d.m_PadRight, d.m_PadTop, d.m_PadBottom, d.m_PadFront, d.m_PadBack,
                   d.m_StrideX, d.m_StrideY, d.m_StrideZ, d.m_DilationX, d.m_DilationY,
                   d.m_DilationZ, d.m_BiasEnabled, d.m_DataLayout));
}

IConnectableLayer* INetwork::AddDepthToSpaceLayer(const DepthToSpaceDescriptor& d, Name name) {
  return add(*this, {Kind::depth_to_space, LayerType::DepthToSpace, 1, 1}, name, d,
             table(d.m_BlockSize, d.m_DataLayout));
}

IConnectableLayer* INetwork::AddDepthwiseConvolution2dLayer(
    const DepthwiseConvolution2dDescriptor& d, Name name) {
  return add(*this,
             {Kind::depthwise_convolution, LayerType::DepthwiseConvolution2d, d.GetNumInputs(), 1},
             name, d,
             table(d.m_PadLeft, d.m_PadRight, d.m_PadTop, d.m_PadBottom, d.m_StrideX, d.m_StrideY,
                   d.m_DilationX, d.m_DilationY, d.m_BiasEnabled, d.m_DataLayout));
}

IConnectableLayer* INetwork::AddDepthwiseConvolution2dLayer(
    const DepthwiseConvolution2dDescriptor& d, const ConstTensor& weights,
    const Optional<ConstTensor>& bias, Name name) {
  return add(*this, {Kind::depthwise_convolution, LayerType::DepthwiseConvolution2d, 1, 1}, name, d,
             table(d.m_PadLeft, d.m_PadRight, d.m_PadTop, d.m_PadBottom, d.m_StrideX, d.m_StrideY,
                   d.m_DilationX, d.m_DilationY, d.m_BiasEnabled, d.m_DataLayout),
             weights_and_bias(d.m_BiasEnabled, weights, bias));
}

IConnectableLayer* INetwork::AddDequantizeLayer(Name name) {
  return add(*this, {Kind::dequantize, LayerType::Dequantize, 1, 1}, name);
}

IConnectableLayer* INetwork::AddDetectionPostProcessLayer(const DetectionPostProcessDescriptor& d,
                                                          const ConstTensor& anchors, Name name) {
  return add(*this, {Kind::detection, LayerType::DetectionPostProcess, 2, 4}, name, d,
             table(d.m_MaxDetections, d.m_MaxClassesPerDetection, d.m_DetectionsPerClass,
                   d.m_NmsScoreThreshold, d.m_NmsIouThreshold, d.m_NumClasses, d.m_UseRegularNms,
                   d.m_ScaleX, d.m_ScaleY, d.m_ScaleW, d.m_ScaleH),
             {&anchors});
}

IConnectableLayer* INetwork::AddDivisionLayer(Name name) {
  return add(*this, {Kind::division, LayerType::Division, 2, 1}, name);
}

IConnectableLayer* INetwork::AddElementwiseBinaryLayer(const ElementwiseBinaryDescriptor& d,
                                                       Name name) {
  return add(*this, {Kind::binary, LayerType::ElementwiseBinary, 2, 1}, name, d,
             table(d.m_Operation));
}

IConnectableLayer* INetwork::AddElementwiseUnaryLayer(const ElementwiseUnaryDescriptor& d,
                                                      Name name) {
  return add(*this, {Kind::unary, LayerType::ElementwiseUnary, 1, 1}, name, d,
             table(d.m_Operation));
}

IConnectableLayer* INetwork::AddEqualLayer(Name name) {
  return add(*this, {Kind::equal, LayerType::Comparison, 2, 1}, name);
}

IConnectableLayer* INetwork::AddFillLayer(const FillDescriptor& d, Name name) {
  return add(*this, {Kind::fill, LayerType::Fill, 1, 1}, name, d, table(d.m_Value));
}

IConnectableLayer* INetwork::AddFloorLayer(Name name) {
  return add(*this, {Kind::floor, LayerType::Floor, 1, 1}, name);
}

IConnectableLayer* INetwork::AddFullyConnectedLayer(const FullyConnectedDescriptor& d, Name name) {
  return add(*this, {Kind::fully_connected, LayerType::FullyConnected, d.GetNumInputs(), 1}, name,
             d, table(d.m_BiasEnabled, d.m_TransposeWeightMatrix, d.m_ConstantWeights));
}

IConnectableLayer* INetwork::AddFullyConnectedLayer(const FullyConnectedDescriptor& d,
                                                    const ConstTensor& weights,
                                                    const Optional<ConstTensor>& bias, Name name) {
  return add(*this, {Kind::fully_connected, LayerType::FullyConnected, 1, 1}, name, d,
             table(d.m_BiasEnabled, d.m_TransposeWeightMatrix),
             weights_and_bias(d.m_BiasEnabled, weights, bias));
}

IConnectableLayer* INetwork::AddGatherLayer(const GatherDescriptor& d, Name name) {
  return add(*this, {Kind::gather, LayerType::Gather, 2, 1}, name, d, table(d.m_Axis));
}

IConnectableLayer* INetwork::AddGatherNdLayer(Name name) {
  return add(*this, {Kind::gather_nd, LayerType::GatherNd, 2, 1}, name);
}

IConnectableLayer* INetwork::AddGreaterLayer(Name name) {
  return add(*this, {Kind::greater, LayerType::Comparison, 2, 1}, name);
}

IConnectableLayer* INetwork::AddInstanceNormalizationLayer(const InstanceNormalizationDescriptor& d,
                                                           Name name) {
  return add(*this, {Kind::instance_normalization, LayerType::InstanceNormalization, 1, 1}, name, d,
             table(d.m_Gamma, d.m_Beta, d.m_Eps, d.m_DataLayout));
}

IConnectableLayer* INetwork::AddL2NormalizationLayer(const L2NormalizationDescriptor& d,
                                                     Name name) {
  return add(*this, {Kind::l2_normalization, LayerType::L2Normalization, 1, 1}, name, d,
             table(d.m_DataLayout, d.m_Eps));
}

IConnectableLayer* INetwork::AddLogicalBinaryLayer(const LogicalBinaryDescriptor& d, Name name) {
  return add(*this, {Kind::logical_binary, LayerType::LogicalBinary, 2, 1}, name, d,
             table(d.m_Operation));
}

IConnectableLayer* INetwork::AddLogSoftmaxLayer(const LogSoftmaxDescriptor& d, Name name) {
  return add(*this, {Kind::log_softmax, LayerType::LogSoftmax, 1, 1}, name, d,
             table(d.m_Beta, d.m_Axis));
}

IConnectableLayer* INetwork::AddLstmLayer(const LstmDescriptor& d, const LstmInputParams& operands,
                                          Name name) {
  return add(
      *this, {Kind::lstm, LayerType::Lstm, 3, 4}, name, d,
      table(d.m_ActivationFunc, d.m_ClippingThresCell, d.m_ClippingThresProj, d.m_CifgEnabled,
            d.m_PeepholeEnabled, d.m_ProjectionEnabled, d.m_LayerNormEnabled),
      float_cell(operands));
}

IConnectableLayer* INetwork::AddMaximumLayer(Name name) {
  return add(*this, {Kind::maximum, LayerType::Maximum, 2, 1}, name);
}

IConnectableLayer* INetwork::AddMeanLayer(const MeanDescriptor& d, Name name) {
  return add(*this, {Kind::mean, LayerType::Mean, 1, 1}, name, d, table(d.m_Axis, d.m_KeepDims));
}

IConnectableLayer* INetwork::AddMergeLayer(Name name) {
  return add(*this, {Kind::merge, LayerType::Merge, 2, 1}, name);
}

IConnectableLayer* INetwork::AddMinimumLayer(Name name) {
  return add(*this, {Kind::minimum, LayerType::Minimum, 2, 1}, name);
}

IConnectableLayer* INetwork::AddMultiplicationLayer(Name name) {
  return add(*this, {Kind::multiplication, LayerType::Multiplication, 2, 1}, name);
}

IConnectableLayer* INetwork::AddNormalizationLayer(const NormalizationDescriptor& d, Name name) {
  return add(*this, {Kind::normalization, LayerType::Normalization, 1, 1}, name, d,
             table(d.m_NormChannelType, d.m_NormMethodType, d.m_NormSize, d.m_Alpha, d.m_Beta,
                   d.m_K, d.m_DataLayout));
}

IConnectableLayer* INetwork::AddPadLayer(const PadDescriptor& d, Name name) {
  return add(*this, {Kind::pad, LayerType::Pad, 1, 1}, name, d,
             table(d.m_PadList, d.m_PadValue, d.m_PaddingMode));
}

IConnectableLayer* INetwork::AddPermuteLayer(const PermuteDescriptor& d, Name name) {
  return add(*this, {Kind::permute, LayerType::Permute, 1, 1}, name, d, table(d.m_DimMappings));
}

IConnectableLayer* INetwork::AddPooling2dLayer(const Pooling2dDescriptor& d, Name name) {
  return add(*this, {Kind::pooling_2d, LayerType::Pooling2d, 1, 1}, name, d,
             table(d.m_PoolType, d.m_PadLeft, d.m_PadRight, d.m_PadTop, d.m_PadBottom,
                   d.m_PoolWidth, d.m_PoolHeight, d.m_StrideX, d.m_StrideY, d.m_OutputShapeRounding,
                   d.m_PaddingMethod, d.m_DataLayout));
}

IConnectableLayer* INetwork::AddPooling3dLayer(const Pooling3dDescriptor& d, Name name) {
  return add(
      *this, {Kind::pooling_3d, LayerType::Pooling3d, 1, 1}, name, d,
      table(d.m_PoolType, d.m_PadLeft, d.m_PadRight, d.m_PadTop, d.m_PadBottom, d.m_PadFront,
            d.m_PadBack, d.m_PoolWidth, d.m_PoolHeight, d.m_PoolDepth, d.m_StrideX, d.m_StrideY,
            d.m_StrideZ, d.m_OutputShapeRounding, d.m_PaddingMethod, d.m_DataLayout));
}

IConnectableLayer* INetwork::AddPreluLayer(Name name) {
  return add(*this, {Kind::prelu, LayerType::Prelu, 2, 1}, name);
}

IConnectableLayer* INetwork::AddQLstmLayer(const QLstmDescriptor& d,
                                           const LstmInputParams& operands, Name name) {
  return add(
      *this, {Kind::qlstm, LayerType::QLstm, 3, 3}, name, d,
      table(d.m_CifgEnabled, d.m_PeepholeEnabled, d.m_ProjectionEnabled, d.m_LayerNormEnabled,
            d.m_CellClip, d.m_ProjectionClip, d.m_InputIntermediateScale,
            d.m_ForgetIntermediateScale, d.m_CellIntermediateScale, d.m_OutputIntermediateScale,
            d.m_HiddenStateZeroPoint, d.m_HiddenStateScale),
      integer_cell(operands));
}

IConnectableLayer* INetwork::AddQuantizeLayer(Name name) {
  return add(*this, {Kind::quantize, LayerType::Quantize, 1, 1}, name);
}

IConnectableLayer* INetwork::AddRankLayer(Name name) {
  return add(*this, {Kind::rank, LayerType::Rank, 1, 1}, name);
}

IConnectableLayer* INetwork::AddReduceLayer(const ReduceDescriptor& d, Name name) {
  return add(*this, {Kind::reduce, LayerType::Reduce, 1, 1}, name, d,
             table(d.m_KeepDims, d.m_vAxis, d.m_ReduceOperation));
}

IConnectableLayer* INetwork::AddReshapeLayer(const ReshapeDescriptor& d, Name name) {
  return add(*this, {Kind::reshape, LayerType::Reshape, 1, 1}, name, d, table(d.m_TargetShape));
}

IConnectableLayer* INetwork::AddResizeLayer(const ResizeDescriptor& d, Name name) {
  return add(*this, {Kind::resize, LayerType::Resize, 1, 1}, name, d,
             table(d.m_TargetHeight, d.m_TargetWidth, d.m_Method, d.m_DataLayout, d.m_AlignCorners,
                   d.m_HalfPixelCenters));
}

IConnectableLayer* INetwork::AddResizeBilinearLayer(const ResizeBilinearDescriptor& d, Name name) {
  return add(*this, {Kind::resize_bilinear, LayerType::Resize, 1, 1}, name, d,
             table(d.m_TargetWidth, d.m_TargetHeight, d.m_DataLayout, d.m_AlignCorners,
                   d.m_HalfPixelCenters));
}

IConnectableLayer* INetwork::AddReverseV2Layer(Name name) {
  return add(*this, {Kind::reverse, LayerType::ReverseV2, 2, 1}, name);
}

IConnectableLayer* INetwork::AddRsqrtLayer(Name name) {
  return add(*this, {Kind::rsqrt, LayerType::ElementwiseUnary, 1, 1}, name);
}

IConnectableLayer* INetwork::AddScatterNdLayer(const ScatterNdDescriptor& d, Name name) {
  return add(*this, {Kind::scatter_nd, LayerType::ScatterNd, 3, 1}, name, d,
             table(d.m_Function, d.m_InputEnabled, d.m_Axis, d.m_AxisEnabled));
}

IConnectableLayer* INetwork::AddShapeLayer(Name name) {
  return add(*this, {Kind::shape, LayerType::Shape, 1, 1}, name);
}

IConnectableLayer* INetwork::AddSliceLayer(const SliceDescriptor& d, Name name) {
  return add(*this, {Kind::slice, LayerType::Slice, 1, 1}, name, d, table(d.m_Begin, d.m_Size));
}

IConnectableLayer* INetwork::AddSoftmaxLayer(const SoftmaxDescriptor& d, Name name) {
  return add(*this, {Kind::softmax, LayerType::Softmax, 1, 1}, name, d, table(d.m_Beta, d.m_Axis));
}

IConnectableLayer* INetwork::AddSpaceToBatchNdLayer(const SpaceToBatchNdDescriptor& d, Name name) {
  return add(*this, {Kind::space_to_batch, LayerType::SpaceToBatchNd, 1, 1}, name, d,
             table(d.m_BlockShape, d.m_PadList, d.m_DataLayout));
}

IConnectableLayer* INetwork::AddSpaceToDepthLayer(const SpaceToDepthDescriptor& d, Name name) {
  return add(*this, {Kind::space_to_depth, LayerType::SpaceToDepth, 1, 1}, name, d,
             table(d.m_BlockSize, d.m_DataLayout));
}

IConnectableLayer* INetwork::AddSplitterLayer(const ViewsDescriptor& d, Name name) {
  return add(*this, {Kind::splitter, LayerType::Splitter, 1, d.GetNumViews()}, name, d,
             table(origins(d), views(d, &ViewsDescriptor::GetViewSizes), d.HasAxis(), d.GetAxis()));
}

IConnectableLayer* INetwork::AddStackLayer(const StackDescriptor& d, Name name) {
  return add(*this, {Kind::stack, LayerType::Stack, d.m_NumInputs, 1}, name, d,
             table(d.m_Axis, d.m_NumInputs, d.m_InputShape));
}

IConnectableLayer* INetwork::AddStandInLayer(const StandInDescriptor& d, Name name) {
  return add(*this, {Kind::stand_in, LayerType::StandIn, d.m_NumInputs, d.m_NumOutputs}, name, d,
             table(d.m_NumInputs, d.m_NumOutputs));
}

IConnectableLayer* INetwork::AddStridedSliceLayer(const StridedSliceDescriptor& d, Name name) {
  return add(*this, {Kind::strided_slice, LayerType::StridedSlice, 1, 1}, name, d,
             table(d.m_Begin, d.m_End, d.m_Stride, d.m_BeginMask, d.m_EndMask, d.m_ShrinkAxisMask,
                   d.m_EllipsisMask, d.m_NewAxisMask, d.m_DataLayout));
}

IConnectableLayer* INetwork::AddSubtractionLayer(Name name) {
  return add(*this, {Kind::subtraction, LayerType::Subtraction, 2, 1}, name);
}

IConnectableLayer* INetwork::AddSwitchLayer(Name name) {
  return add(*this, {Kind::branch, LayerType::Switch, 2, 2}, name);
}

IConnectableLayer* INetwork::AddTileLayer(const TileDescriptor& d, Name name) {
  return add(*this, {Kind::tile, LayerType::Tile, 1, 1}, name, d, table(d.m_Multiples));
}

IConnectableLayer* INetwork::AddTransposeLayer(const TransposeDescriptor& d, Name name) {
  return add(*this, {Kind::transpose, LayerType::Transpose, 1, 1}, name, d, table(d.m_DimMappings));
}

IConnectableLayer* INetwork::AddTransposeConvolution2dLayer(
    const TransposeConvolution2dDescriptor& d, const ConstTensor& weights,
    const Optional<ConstTensor>& bias, Name name) {
  return add(*this, {Kind::transposed_convolution, LayerType::TransposeConvolution2d, 1, 1}, name,
             d,
             table(d.m_PadLeft, d.m_PadRight, d.m_PadTop, d.m_PadBottom, d.m_StrideX, d.m_StrideY,
                   d.m_BiasEnabled, d.m_DataLayout),
             weights_and_bias(d.m_BiasEnabled, weights, bias));
}

IConnectableLayer* INetwork::AddUnidirectionalSequenceLstmLayer(const LstmDescriptor& d,
                                                                const LstmInputParams& operands,
                                                                Name name) {
  return add(
      *this, {Kind::sequence_lstm, LayerType::UnidirectionalSequenceLstm, 3, 3}, name, d,
      table(d.m_ActivationFunc, d.m_ClippingThresCell, d.m_ClippingThresProj, d.m_CifgEnabled,
            d.m_PeepholeEnabled, d.m_ProjectionEnabled, d.m_LayerNormEnabled, d.m_TimeMajor),
      float_cell(operands));
}

/// `Optimize` refuses it, so it needs no constants.
IConnectableLayer* INetwork::AddQuantizedLstmLayer(const LstmInputParams& /*operands*/, Name name) {
  return add(*this, {Kind::quantized_lstm, LayerType::QuantizedLstm, 3, 2}, name);
}

}  // namespace armnn
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
