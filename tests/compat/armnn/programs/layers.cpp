// Every layer that Arm NN 20.08 runs, as that release spells it.

#include "harness.hpp"

namespace harness {
namespace {

#define ADD(call) [&](Trial& t) { return t->call; }

void elementwise() {
  const Port x{2, 3, 4, 5};
  const Port positive(x.shape, Port::positive);
  for (int code = 0; code <= static_cast<int>(ActivationFunction::HardSwish); ++code) {
    const ActivationDescriptor d(static_cast<ActivationFunction>(code), 1.5F, -0.5F);
    const Port input = d.m_Function == ActivationFunction::Sqrt ? positive : x;
    computes("Activation" + std::to_string(code), {input}, {x}, ADD(AddActivationLayer(d)));
    moves("ActivationInPlace" + std::to_string(code), {input}, {x}, ADD(AddActivationLayer(d)));
  }
  for (int code = 0; code <= static_cast<int>(UnaryOperation::Neg); ++code) {
    computes("Unary" + std::to_string(code), {positive}, {x},
             ADD(AddElementwiseUnaryLayer(static_cast<UnaryOperation>(code))));
  }
  const Port row({1, 3, 1, 5}, Port::positive);
  const Port truths(x.shape, Port::truth);
  for (int code = 0; code <= static_cast<int>(ComparisonOperation::NotEqual); ++code) {
    computes("Comparison" + std::to_string(code), {x, row}, {truths},
             ADD(AddComparisonLayer(static_cast<ComparisonOperation>(code))));
  }
  computes("Addition", {x, row}, {x}, ADD(AddAdditionLayer()));
  computes("Subtraction", {row, x}, {x}, ADD(AddSubtractionLayer()));
  computes("Multiplication", {x, row}, {x}, ADD(AddMultiplicationLayer()));
  computes("Division", {x, row}, {x}, ADD(AddDivisionLayer()));
  computes("Maximum", {x, row}, {x}, ADD(AddMaximumLayer()));
  computes("Minimum", {x, row}, {x}, ADD(AddMinimumLayer()));
  computes("Prelu", {x, row}, {x}, ADD(AddPreluLayer()));
  computes("Floor", {x}, {x}, ADD(AddFloorLayer()));
  computes("Quantize", {x}, {TensorInfo(x.shape, DataType::QAsymmU8, 0.013F, 120)},
           ADD(AddQuantizeLayer()));
  computes("Dequantize", {TensorInfo(x.shape, DataType::QSymmS16, 0.1F)},
           {TensorInfo(x.shape, DataType::Float32)}, ADD(AddDequantizeLayer()));
  ARMNN_NO_DEPRECATE_WARN_BEGIN
  computes("Abs", {x}, {x}, ADD(AddAbsLayer()));
  computes("Rsqrt", {positive}, {x}, ADD(AddRsqrtLayer()));
  computes("Equal", {x, row}, {truths}, ADD(AddEqualLayer()));
  computes("Greater", {x, row}, {truths}, ADD(AddGreaterLayer()));
  ARMNN_NO_DEPRECATE_WARN_END
  computes("Constant", {x}, {x}, [&](Trial& t) {
    IConnectableLayer* const sum = t->AddAdditionLayer();
    t.attach(t.weights(row), sum, 1);
    return sum;
  });
}

void along_axes() {
  const Port x{2, 3, 4, 5};
  SoftmaxDescriptor softmax;
  softmax.m_Beta = 1.5F;
  computes("Softmax", {x}, {x}, ADD(AddSoftmaxLayer(softmax)));
  softmax.m_Axis = 1;
  computes("LogSoftmax", {x}, {x}, ADD(AddLogSoftmaxLayer(softmax)));
  computes("Mean", {x}, {{2, 4}}, ADD(AddMeanLayer({{1, 3}, false})));
  computes("MeanOfAll", {x}, {{1, 1, 1, 1}}, ADD(AddMeanLayer({{}, true})));
  ArgMinMaxDescriptor extremum;
  computes("ArgMin", {x}, {Port({2, 3, 4}, Port::index)}, ADD(AddArgMinMaxLayer(extremum)));
  extremum.m_Function = ArgMinMaxFunction::Max;
  extremum.m_Axis = 1;
  computes("ArgMax", {x}, {Port({2, 4, 5}, Port::index)}, ADD(AddArgMinMaxLayer(extremum)));
  for (const bool transposes : {false, true}) {
    FullyConnectedDescriptor d;
    d.m_BiasEnabled = d.m_TransposeWeightMatrix = transposes;
    computes("FullyConnected" + std::to_string(transposes), {{2, 3, 2, 2}}, {{2, 7}},
             ADD(AddFullyConnectedLayer(d, t.weights(transposes ? Port{7, 12} : Port{12, 7}),
                                        t.bias(7))));
  }
}

void movement() {
  const Port x{2, 3, 4, 5};
  moves("Reshape", {x}, {{6, 20}}, ADD(AddReshapeLayer(TensorShape{6, 20})));
  moves("Permute", {x}, {{2, 5, 3, 4}}, ADD(AddPermuteLayer(PermutationVector{0, 2, 3, 1})));
  moves("Transpose", {x}, {{2, 4, 5, 3}}, ADD(AddTransposeLayer(PermutationVector{0, 2, 3, 1})));
  moves("Pad", {{2, 3}}, {{3, 6}}, ADD(AddPadLayer({{{0, 1}, {2, 1}}, 7})));
  moves("Slice", {x}, {{1, 2, 4, 2}}, ADD(AddSliceLayer({{1, 1, 0, 2}, {1, 2, 4, 2}})));
  StridedSliceDescriptor strided({1, 0, 3, -4}, {2, 0, 0, 5}, {1, 1, -2, 2});
  strided.m_EndMask = 2;
  strided.m_ShrinkAxisMask = 1;
  moves("StridedSlice", {x}, {{3, 2, 2}}, ADD(AddStridedSliceLayer(strided)));
  moves("Stack", {{2, 3}, {2, 3}}, {{2, 2, 3}}, ADD(AddStackLayer({1, 2, {2, 3}})));
  moves("Gather", {{5, 3}, Port({2, 2}, Port::index, {4, 0, 1, 1})}, {{2, 2, 3}},
        ADD(AddGatherLayer(GatherDescriptor())));
  moves("Fill", {Port({2}, Port::index, {2, 3})}, {{2, 3}}, ADD(AddFillLayer(1.5F)));
  moves("Rank", {x}, {Port(TensorShape(Dimensionality::Scalar), Port::index)}, ADD(AddRankLayer()));
  const std::vector<TensorShape> parts{{2, 3, 4}, {2, 1, 4}};
  computes("Concat", {{2, 3, 4}, {2, 1, 4}}, {{2, 4, 4}},
           ADD(AddConcatLayer(CreateDescriptorForConcatenation(parts.begin(), parts.end(), 1))));
  ViewsDescriptor views(2, 3);
  views.SetViewOriginCoord(1, 1, 3);
  for (unsigned i = 0; i < 6; ++i) views.SetViewSize(i / 3, i % 3, parts[i / 3][i % 3]);
  moves("Splitter", {{2, 4, 4}}, {{2, 3, 4}, {2, 1, 4}}, ADD(AddSplitterLayer(views)));
}

class Images {
 public:
  explicit Images(DataLayout layout) : layout_(layout) {}

  void all() const {
    convolutions();
    pools();
    normalizations();
    rearrangements();
  }

 private:
  Port image(unsigned n, unsigned c, unsigned h, unsigned w) const {
    return layout_ == DataLayout::NCHW ? Port{n, c, h, w} : Port{n, h, w, c};
  }
  std::string named(const std::string& name) const {
    return name + (layout_ == DataLayout::NCHW ? "_NCHW" : "_NHWC");
  }

  template <class Descriptor>
  Descriptor laid_out() const {
    Descriptor d;
    d.m_DataLayout = layout_;
    return d;
  }

  template <class Descriptor>
  Descriptor window() const {
    auto d = laid_out<Descriptor>();
    d.m_PadTop = d.m_PadRight = d.m_StrideX = 1;
    d.m_PadLeft = d.m_StrideY = 2;
    return d;
  }

  void convolutions() const {
    const Port x = image(2, 3, 7, 6);
    auto plain = window<Convolution2dDescriptor>();
    plain.m_DilationX = 2;
    plain.m_BiasEnabled = true;
    computes(named("Convolution"), {x}, {image(2, 4, 3, 7)},
             ADD(AddConvolution2dLayer(plain, t.weights(image(4, 3, 3, 2)), t.bias(4))));
    plain.m_BiasEnabled = false;
    computes(named("ConvolutionByChannel"), {x}, {image(2, 2, 3, 7)}, [&](Trial& t) {
      const TensorShape shape = image(2, 3, 3, 2).shape;
      const TensorInfo info(shape, DataType::QSymmS8, std::vector<float>{0.002F, 0.005F}, 0);
      return t->AddConvolution2dLayer(
          plain, t.is_float() ? t.weights(image(2, 3, 3, 2)) : t.random(info), EmptyOptional());
    });
    auto depthwise = window<DepthwiseConvolution2dDescriptor>();
    depthwise.m_BiasEnabled = true;
    computes(named("Depthwise"), {x}, {image(2, 6, 3, 8)},
             ADD(AddDepthwiseConvolution2dLayer(depthwise, t.weights({2, 3, 3, 2}), t.bias(6))));
    auto transposed = window<TransposeConvolution2dDescriptor>();
    transposed.m_BiasEnabled = true;
    computes(
        named("TransposeConvolution"), {image(1, 3, 7, 6)}, {image(1, 4, 14, 5)},
        ADD(AddTransposeConvolution2dLayer(transposed, t.weights(image(4, 3, 3, 3)), t.bias(4))));
  }

  void pools() const {
    for (int code = 0; code < 12; ++code) {
      auto d = window<Pooling2dDescriptor>();
      d.m_PoolType = static_cast<PoolingAlgorithm>(code % 3);
      d.m_PaddingMethod = static_cast<PaddingMethod>(code / 3 % 2);
      d.m_OutputShapeRounding = static_cast<OutputShapeRounding>(code / 6);
      d.m_PoolHeight = 3;
      d.m_PoolWidth = 2 + code / 6;
      moves(named("Pooling" + std::to_string(code)), {image(2, 3, 7, 6)},
            {image(2, 3, 3 + code / 6, 8 - code / 6)}, ADD(AddPooling2dLayer(d)));
    }
    auto global = laid_out<Pooling2dDescriptor>();
    global.m_PoolType = PoolingAlgorithm::Average;
    global.m_PoolHeight = global.m_PoolWidth = 4;
    computes(named("GlobalPooling"), {image(2, 3, 4, 4)}, {image(2, 3, 1, 1)},
             ADD(AddPooling2dLayer(global)));

    for (int code = 0; code < 6; ++code) {
      auto d = laid_out<ResizeDescriptor>();
      d.m_Method = static_cast<ResizeMethod>(code % 2);
      d.m_AlignCorners = code / 2 == 1;
      d.m_HalfPixelCenters = code / 2 == 2;
      d.m_TargetHeight = 9;
      d.m_TargetWidth = 4;
      moves(named("Resize" + std::to_string(code)), {image(2, 3, 4, 6)}, {image(2, 3, 9, 4)},
            ADD(AddResizeLayer(d)));
    }
  }

  void normalizations() const {
    const Port x = image(2, 5, 4, 3);
    computes(named("BatchNormalization"), {x}, {x}, [&](Trial& t) {
      const ConstTensor& mean = t.weights({5});
      const ConstTensor& variance = t.weights(Port({5}, Port::positive));
      const ConstTensor& beta = t.weights({5});
      return t->AddBatchNormalizationLayer(laid_out<BatchNormalizationDescriptor>(), mean, variance,
                                           beta, t.weights({5}));
    });
    auto instance = laid_out<InstanceNormalizationDescriptor>();
    instance.m_Gamma = instance.m_Beta = 1.5F;
    computes(named("InstanceNormalization"), {x}, {x},
             ADD(AddInstanceNormalizationLayer(instance)));
    computes(named("L2Normalization"), {x}, {x},
             ADD(AddL2NormalizationLayer(laid_out<L2NormalizationDescriptor>())));
    auto local = laid_out<NormalizationDescriptor>();
    local.m_NormSize = 3;
    local.m_Alpha = local.m_Beta = local.m_K = 0.7F;
    // Arm NN gives these the input's scale, whatever the output's is.
    moves(named("NormalizationAcross"), {x}, {x}, ADD(AddNormalizationLayer(local)));
    // Arm NN takes this one as channels-first, whatever its descriptor says.
    local.m_NormChannelType = NormalizationAlgorithmChannel::Within;
    if (layout_ == DataLayout::NCHW)
      moves("NormalizationWithin", {x}, {x}, ADD(AddNormalizationLayer(local)));
  }

  void rearrangements() const {
    const SpaceToDepthDescriptor blocks(2, layout_);
    moves(named("SpaceToDepth"), {image(2, 3, 4, 6)}, {image(2, 12, 2, 3)},
          ADD(AddSpaceToDepthLayer(blocks)));
    moves(named("DepthToSpace"), {image(2, 12, 2, 3)}, {image(2, 3, 4, 6)},
          ADD(AddDepthToSpaceLayer(blocks)));
    SpaceToBatchNdDescriptor apart({2, 3}, {{1, 0}, {1, 1}});
    BatchToSpaceNdDescriptor together({2, 3}, {{0, 0}, {0, 0}});
    apart.m_DataLayout = together.m_DataLayout = layout_;
    moves(named("SpaceToBatch"), {image(2, 3, 3, 4)}, {image(12, 3, 2, 2)},
          ADD(AddSpaceToBatchNdLayer(apart)));
    moves(named("BatchToSpace"), {image(12, 3, 2, 2)}, {image(2, 3, 4, 6)},
          ADD(AddBatchToSpaceNdLayer(together)));
    together.m_Crops = {{1, 0}, {1, 1}};
    moves(named("BatchToSpaceCropped"), {image(12, 3, 2, 2)}, {image(2, 3, 3, 4)},
          ADD(AddBatchToSpaceNdLayer(together)));
  }

  DataLayout layout_;
};

Port floats(const TensorShape& shape) {
  return TensorInfo(shape, DataType::Float32);
}

void recurrent() {
  for (const bool coupled : {false, true}) {
    for (const bool extras : {false, true}) {
      // Arm NN crashes when it saves this one.
      if (!coupled && !extras) continue;
      LstmDescriptor d;
      d.m_ActivationFunc = 4;
      d.m_CifgEnabled = coupled;
      d.m_PeepholeEnabled = d.m_ProjectionEnabled = d.m_LayerNormEnabled = extras;
      d.m_ClippingThresCell = d.m_ClippingThresProj = extras ? 1.2F : 0;
      const Port hidden = floats({2, extras ? 3U : 4U});
      computes("Lstm" + std::to_string(coupled) + std::to_string(extras),
               {floats({2, 5}), hidden, floats({2, 4})},
               {floats({2, coupled ? 12U : 16U}), hidden, floats({2, 4}), hidden},
               ADD(AddLstmLayer(d, cell_of(t, coupled, extras))));
    }
    QLstmDescriptor d;
    d.m_CifgEnabled = coupled;
    d.m_LayerNormEnabled = true;
    d.m_InputIntermediateScale = d.m_ForgetIntermediateScale = d.m_CellIntermediateScale =
        d.m_OutputIntermediateScale = 0.0005F;
    d.m_HiddenStateScale = 0.008F;
    const Port hidden = TensorInfo({2, 4}, DataType::QAsymmS8, 0.008F);
    const Port cell = TensorInfo({2, 4}, DataType::QSymmS16, 1.0F / 512);
    computes("QLstm" + std::to_string(coupled),
             {TensorInfo({2, 5}, DataType::QAsymmS8, 1.0F / 16384 * 0.8F), hidden, cell},
             {hidden, cell, hidden}, ADD(AddQLstmLayer(d, cell_of(t, coupled, false, true))));
  }
}

void detection() {
  for (const bool by_class : {false, true}) {
    DetectionPostProcessDescriptor d;
    d.m_MaxDetections = d.m_DetectionsPerClass = 3;
    d.m_NumClasses = 2;
    d.m_UseRegularNms = by_class;
    d.m_NmsIouThreshold = 0.5F;
    d.m_ScaleX = d.m_ScaleY = 10;
    d.m_ScaleW = d.m_ScaleH = 5;
    computes("Detection" + std::to_string(by_class), {{1, 12, 4}, {1, 12, 3}},
             {floats({1, 3, 4}), floats({1, 3}), floats({1, 3}), floats({1})},
             ADD(AddDetectionPostProcessLayer(d, t.weights(Port({12, 4}, Port::positive)))));
  }
}

}  // namespace
}  // namespace harness

int main() try {
  harness::elementwise();
  harness::along_axes();
  harness::movement();
  harness::Images(armnn::DataLayout::NCHW).all();
  harness::Images(armnn::DataLayout::NHWC).all();
  harness::recurrent();
  harness::detection();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
