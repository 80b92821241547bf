#pragma once

#include <iterator>
#include <utility>
#include <vector>

#include <armnn/Tensor.hpp>

// NOLINTBEGIN(readability-identifier-naming, performance-*): Arm NN sets these signatures.
namespace armnn {

/// What comes before and after, for each axis.
using Margins = std::vector<std::pair<unsigned, unsigned>>;

struct BaseDescriptor {
  virtual ~BaseDescriptor() = default;
  virtual bool IsNull() const { return false; }
};

struct NullDescriptor : BaseDescriptor {
  bool IsNull() const override { return true; }
};

struct ActivationDescriptor : BaseDescriptor {
  ActivationDescriptor() = default;
  ActivationDescriptor(ActivationFunction function, float a = 0, float b = 0)
      : m_Function(function), m_A(a), m_B(b) {}

  ActivationFunction m_Function = ActivationFunction::Sigmoid;
  float m_A = 0;
  float m_B = 0;
};

struct ArgMinMaxDescriptor : BaseDescriptor {
  ArgMinMaxFunction m_Function = ArgMinMaxFunction::Min;
  int m_Axis = -1;
  DataType m_Output_Type = DataType::Signed32;
};

struct BatchMatMulDescriptor : BaseDescriptor {
  BatchMatMulDescriptor(bool transposesX = false, bool transposesY = false, bool adjointX = false,
                        bool adjointY = false, DataLayout x = DataLayout::NCHW,
                        DataLayout y = DataLayout::NCHW)
      : m_TransposeX(transposesX),
        m_TransposeY(transposesY),
        m_AdjointX(adjointX),
        m_AdjointY(adjointY),
        m_DataLayoutX(x),
        m_DataLayoutY(y) {}

  bool m_TransposeX;
  bool m_TransposeY;
  bool m_AdjointX;
  bool m_AdjointY;
  DataLayout m_DataLayoutX;
  DataLayout m_DataLayoutY;
};

struct BatchNormalizationDescriptor : BaseDescriptor {
  float m_Eps = 1e-4F;
  DataLayout m_DataLayout = DataLayout::NCHW;
};

struct BatchToSpaceNdDescriptor : BaseDescriptor {
  BatchToSpaceNdDescriptor() = default;
  BatchToSpaceNdDescriptor(std::vector<unsigned> block, Margins crops)
      : m_BlockShape(std::move(block)), m_Crops(std::move(crops)) {}

  std::vector<unsigned> m_BlockShape{1, 1};
  Margins m_Crops{{0, 0}, {0, 0}};
  DataLayout m_DataLayout = DataLayout::NCHW;
};

struct BroadcastToDescriptor : BaseDescriptor {
  BroadcastToDescriptor() = default;
  BroadcastToDescriptor(TensorShape value) : m_BroadcastToShape(value) {}

  TensorShape m_BroadcastToShape;
};

struct ChannelShuffleDescriptor : BaseDescriptor {
  ChannelShuffleDescriptor() = default;
  ChannelShuffleDescriptor(uint32_t groups, uint32_t axis) : m_NumGroups(groups), m_Axis(axis) {}

  uint32_t m_NumGroups = 0;
  uint32_t m_Axis = 0;
};

struct ComparisonDescriptor : BaseDescriptor {
  ComparisonDescriptor() = default;
  ComparisonDescriptor(ComparisonOperation value) : m_Operation(value) {}

  ComparisonOperation m_Operation = ComparisonOperation::Equal;
};

struct Convolution2dDescriptor : BaseDescriptor {
  uint32_t GetNumInputs() const { return m_BiasEnabled ? 3 : 2; }

  uint32_t m_PadLeft = 0;
  uint32_t m_PadRight = 0;
  uint32_t m_PadTop = 0;
  uint32_t m_PadBottom = 0;
  uint32_t m_StrideX = 1;
  uint32_t m_StrideY = 1;
  uint32_t m_DilationX = 1;
  uint32_t m_DilationY = 1;
  bool m_BiasEnabled = false;
  DataLayout m_DataLayout = DataLayout::NCHW;
};

struct Convolution3dDescriptor : BaseDescriptor {
  uint32_t GetNumInputs() const { return m_BiasEnabled ? 3 : 2; }

  uint32_t m_PadLeft = 0;
  uint32_t m_PadRight = 0;
  uint32_t m_PadTop = 0;
  uint32_t m_PadBottom = 0;
  uint32_t m_StrideX = 1;
  uint32_t m_StrideY = 1;
  uint32_t m_DilationX = 1;
  uint32_t m_DilationY = 1;
  bool m_BiasEnabled = false;
  uint32_t m_PadFront = 0;
  uint32_t m_PadBack = 0;
  uint32_t m_StrideZ = 1;
  uint32_t m_DilationZ = 1;
  DataLayout m_DataLayout = DataLayout::NDHWC;
};

struct DepthwiseConvolution2dDescriptor : BaseDescriptor {
  uint32_t GetNumInputs() const { return m_BiasEnabled ? 3 : 2; }

  uint32_t m_PadLeft = 0;
  uint32_t m_PadRight = 0;
  uint32_t m_PadTop = 0;
  uint32_t m_PadBottom = 0;
  uint32_t m_StrideX = 1;
  uint32_t m_StrideY = 1;
  uint32_t m_DilationX = 1;
  uint32_t m_DilationY = 1;
  bool m_BiasEnabled = false;
  DataLayout m_DataLayout = DataLayout::NCHW;
};

struct DetectionPostProcessDescriptor : BaseDescriptor {
  uint32_t m_MaxDetections = 0;
  uint32_t m_NumClasses = 0;
  uint32_t m_MaxClassesPerDetection = 1;
  uint32_t m_DetectionsPerClass = 1;
  float m_NmsScoreThreshold = 0;
  float m_NmsIouThreshold = 0;
  float m_ScaleX = 0;
  float m_ScaleY = 0;
  float m_ScaleW = 0;
  float m_ScaleH = 0;
  bool m_UseRegularNms = false;
};

struct ElementwiseBinaryDescriptor : BaseDescriptor {
  ElementwiseBinaryDescriptor() = default;
  ElementwiseBinaryDescriptor(BinaryOperation value) : m_Operation(value) {}

  BinaryOperation m_Operation = BinaryOperation::Add;
};

struct ElementwiseUnaryDescriptor : BaseDescriptor {
  ElementwiseUnaryDescriptor() = default;
  ElementwiseUnaryDescriptor(UnaryOperation value) : m_Operation(value) {}

  UnaryOperation m_Operation = UnaryOperation::Abs;
};

struct FillDescriptor : BaseDescriptor {
  FillDescriptor() = default;
  FillDescriptor(float value) : m_Value(value) {}

  float m_Value = 0;
};

struct FullyConnectedDescriptor : BaseDescriptor {
  uint32_t GetNumInputs() const { return m_BiasEnabled ? 3 : 2; }

  bool m_BiasEnabled = false;
  bool m_TransposeWeightMatrix = false;
  bool m_ConstantWeights = true;
};

struct GatherDescriptor : BaseDescriptor {
  GatherDescriptor() = default;
  GatherDescriptor(int32_t value) : m_Axis(value) {}

  int32_t m_Axis = 0;
};

struct InstanceNormalizationDescriptor : BaseDescriptor {
  float m_Gamma = 1;
  float m_Beta = 0;
  float m_Eps = 1e-12F;
  DataLayout m_DataLayout = DataLayout::NCHW;
};

struct L2NormalizationDescriptor : BaseDescriptor {
  float m_Eps = 1e-12F;
  DataLayout m_DataLayout = DataLayout::NCHW;
};

struct LogicalBinaryDescriptor : BaseDescriptor {
  LogicalBinaryDescriptor() = default;
  LogicalBinaryDescriptor(LogicalBinaryOperation value) : m_Operation(value) {}

  LogicalBinaryOperation m_Operation = LogicalBinaryOperation::LogicalAnd;
};

struct LstmDescriptor : BaseDescriptor {
  uint32_t m_ActivationFunc = 1;
  float m_ClippingThresCell = 0;
  float m_ClippingThresProj = 0;
  bool m_TimeMajor = false;
  bool m_CifgEnabled = true;
  bool m_PeepholeEnabled = false;
  bool m_ProjectionEnabled = false;
  bool m_LayerNormEnabled = false;
  float m_InputIntermediateScale = 0;
  float m_ForgetIntermediateScale = 0;
  float m_CellIntermediateScale = 0;
  float m_OutputIntermediateScale = 0;
  float m_HiddenStateScale = 0;
  int32_t m_HiddenStateZeroPoint = 0;
};

struct MeanDescriptor : BaseDescriptor {
  MeanDescriptor() = default;
  MeanDescriptor(std::vector<unsigned> axes, bool keepsAxes)
      : m_Axis(std::move(axes)), m_KeepDims(keepsAxes) {}

  std::vector<unsigned> m_Axis;
  bool m_KeepDims = false;
};

struct NormalizationDescriptor : BaseDescriptor {
  NormalizationAlgorithmChannel m_NormChannelType = NormalizationAlgorithmChannel::Across;
  NormalizationAlgorithmMethod m_NormMethodType = NormalizationAlgorithmMethod::LocalBrightness;
  uint32_t m_NormSize = 0;
  float m_Alpha = 0;
  float m_Beta = 0;
  float m_K = 0;
  DataLayout m_DataLayout = DataLayout::NCHW;
};

struct PadDescriptor : BaseDescriptor {
  PadDescriptor() = default;
  PadDescriptor(Margins margins, float value = 0, PaddingMode mode = PaddingMode::Constant)
      : m_PadList(std::move(margins)), m_PadValue(value), m_PaddingMode(mode) {}

  Margins m_PadList;
  float m_PadValue = 0;
  PaddingMode m_PaddingMode = PaddingMode::Constant;
};

struct PermuteDescriptor : BaseDescriptor {
  PermuteDescriptor() = default;
  PermuteDescriptor(PermutationVector value) : m_DimMappings(std::move(value)) {}

  PermutationVector m_DimMappings;
};

struct Pooling2dDescriptor : BaseDescriptor {
  PoolingAlgorithm m_PoolType = PoolingAlgorithm::Max;
  uint32_t m_PadLeft = 0;
  uint32_t m_PadRight = 0;
  uint32_t m_PadTop = 0;
  uint32_t m_PadBottom = 0;
  uint32_t m_PoolWidth = 0;
  uint32_t m_PoolHeight = 0;
  uint32_t m_StrideX = 0;
  uint32_t m_StrideY = 0;
  OutputShapeRounding m_OutputShapeRounding = OutputShapeRounding::Floor;
  PaddingMethod m_PaddingMethod = PaddingMethod::Exclude;
  DataLayout m_DataLayout = DataLayout::NCHW;
};

struct Pooling3dDescriptor : BaseDescriptor {
  PoolingAlgorithm m_PoolType = PoolingAlgorithm::Max;
  uint32_t m_PadLeft = 0;
  uint32_t m_PadRight = 0;
  uint32_t m_PadTop = 0;
  uint32_t m_PadBottom = 0;
  uint32_t m_PoolWidth = 0;
  uint32_t m_PoolHeight = 0;
  uint32_t m_StrideX = 0;
  uint32_t m_StrideY = 0;
  uint32_t m_PadFront = 0;
  uint32_t m_PadBack = 0;
  uint32_t m_PoolDepth = 0;
  uint32_t m_StrideZ = 0;
  OutputShapeRounding m_OutputShapeRounding = OutputShapeRounding::Floor;
  PaddingMethod m_PaddingMethod = PaddingMethod::Exclude;
  DataLayout m_DataLayout = DataLayout::NCDHW;
};

struct QLstmDescriptor : BaseDescriptor {
  float m_CellClip = 0;
  float m_ProjectionClip = 0;
  bool m_CifgEnabled = true;
  bool m_PeepholeEnabled = false;
  bool m_ProjectionEnabled = false;
  bool m_LayerNormEnabled = false;
  float m_InputIntermediateScale = 0;
  float m_ForgetIntermediateScale = 0;
  float m_CellIntermediateScale = 0;
  float m_OutputIntermediateScale = 0;
  float m_HiddenStateScale = 0;
  int32_t m_HiddenStateZeroPoint = 0;
};

struct ReduceDescriptor : BaseDescriptor {
  bool m_KeepDims = false;
  std::vector<uint32_t> m_vAxis;
  ReduceOperation m_ReduceOperation = ReduceOperation::Sum;
};

struct ReshapeDescriptor : BaseDescriptor {
  ReshapeDescriptor() = default;
  ReshapeDescriptor(TensorShape value) : m_TargetShape(value) {}

  TensorShape m_TargetShape;
};

struct ResizeDescriptor : BaseDescriptor {
  uint32_t m_TargetWidth = 0;
  uint32_t m_TargetHeight = 0;
  DataLayout m_DataLayout = DataLayout::NCHW;
  bool m_AlignCorners = false;
  bool m_HalfPixelCenters = false;
  ResizeMethod m_Method = ResizeMethod::NearestNeighbor;
};

struct ResizeBilinearDescriptor : BaseDescriptor {
  uint32_t m_TargetWidth = 0;
  uint32_t m_TargetHeight = 0;
  DataLayout m_DataLayout = DataLayout::NCHW;
  bool m_AlignCorners = false;
  bool m_HalfPixelCenters = false;
};

struct ScatterNdDescriptor : BaseDescriptor {
  ScatterNdDescriptor() = default;
  ScatterNdDescriptor(ScatterNdFunction function, bool hasInput = true)
      : m_Function(function), m_InputEnabled(hasInput) {}
  ScatterNdDescriptor(ScatterNdFunction function, bool hasInput, int32_t axis)
      : m_Function(function), m_InputEnabled(hasInput), m_Axis(axis), m_AxisEnabled(true) {}

  ScatterNdFunction m_Function = ScatterNdFunction::Update;
  bool m_InputEnabled = true;
  int32_t m_Axis = 0;
  bool m_AxisEnabled = false;
};

struct SliceDescriptor : BaseDescriptor {
  SliceDescriptor() = default;
  SliceDescriptor(std::vector<unsigned> begin, std::vector<unsigned> size)
      : m_Begin(std::move(begin)), m_Size(std::move(size)) {}

  std::vector<unsigned> m_Begin;
  std::vector<unsigned> m_Size;
};

struct SoftmaxDescriptor : BaseDescriptor {
  float m_Beta = 1;
  int m_Axis = -1;
};

struct SpaceToBatchNdDescriptor : BaseDescriptor {
  SpaceToBatchNdDescriptor() = default;
  SpaceToBatchNdDescriptor(std::vector<unsigned> block, Margins margins)
      : m_BlockShape(std::move(block)), m_PadList(std::move(margins)) {}

  std::vector<unsigned> m_BlockShape{1, 1};
  Margins m_PadList{{0, 0}, {0, 0}};
  DataLayout m_DataLayout = DataLayout::NCHW;
};

struct SpaceToDepthDescriptor : BaseDescriptor {
  SpaceToDepthDescriptor() = default;
  SpaceToDepthDescriptor(unsigned block, DataLayout layout)
      : m_BlockSize(block), m_DataLayout(layout) {}

  uint32_t m_BlockSize = 1;
  DataLayout m_DataLayout = DataLayout::NHWC;
};

struct StackDescriptor : BaseDescriptor {
  StackDescriptor() = default;
  StackDescriptor(uint32_t axis, uint32_t inputs, const TensorShape& shape)
      : m_Axis(axis), m_NumInputs(inputs), m_InputShape(shape) {}

  uint32_t m_Axis = 0;
  uint32_t m_NumInputs = 0;
  TensorShape m_InputShape;
};

struct StandInDescriptor : BaseDescriptor {
  StandInDescriptor() = default;
  StandInDescriptor(uint32_t inputs, uint32_t outputs)
      : m_NumInputs(inputs), m_NumOutputs(outputs) {}

  uint32_t m_NumInputs = 0;
  uint32_t m_NumOutputs = 0;
};

struct StridedSliceDescriptor : BaseDescriptor {
  StridedSliceDescriptor() = default;
  StridedSliceDescriptor(std::vector<int> begin, std::vector<int> end, std::vector<int> steps)
      : m_Begin(std::move(begin)), m_End(std::move(end)), m_Stride(std::move(steps)) {}

  std::vector<int> m_Begin;
  std::vector<int> m_End;
  std::vector<int> m_Stride;
  int32_t m_BeginMask = 0;
  int32_t m_EndMask = 0;
  int32_t m_ShrinkAxisMask = 0;
  int32_t m_EllipsisMask = 0;
  int32_t m_NewAxisMask = 0;
  DataLayout m_DataLayout = DataLayout::NCHW;
};

struct TileDescriptor : BaseDescriptor {
  TileDescriptor() = default;
  TileDescriptor(std::vector<uint32_t> value) : m_Multiples(std::move(value)) {}

  std::vector<uint32_t> m_Multiples;
};

struct TransposeConvolution2dDescriptor : BaseDescriptor {
  uint32_t m_PadLeft = 0;
  uint32_t m_PadRight = 0;
  uint32_t m_PadTop = 0;
  uint32_t m_PadBottom = 0;
  uint32_t m_StrideX = 0;
  uint32_t m_StrideY = 0;
  bool m_BiasEnabled = false;
  bool m_OutputShapeEnabled = false;
  DataLayout m_DataLayout = DataLayout::NCHW;
  std::vector<unsigned> m_OutputShape;
};

struct TransposeDescriptor : BaseDescriptor {
  TransposeDescriptor() = default;
  TransposeDescriptor(PermutationVector value) : m_DimMappings(std::move(value)) {}

  PermutationVector m_DimMappings;
};

/// Where each part of a concatenation lies.
class OriginsDescriptor : public BaseDescriptor {
 public:
  OriginsDescriptor(uint32_t views = 0, uint32_t rank = 4)
      : rank_(rank), origins_(views, std::vector<uint32_t>(rank)) {}

  uint32_t GetNumViews() const { return static_cast<uint32_t>(origins_.size()); }
  uint32_t GetNumDimensions() const { return rank_; }
  const uint32_t* GetViewOrigin(uint32_t view) const { return origins_.at(view).data(); }
  Status SetViewOriginCoord(uint32_t view, uint32_t axis, uint32_t value) {
    if (view >= origins_.size() || axis >= rank_) return Status::Failure;
    origins_[view][axis] = value;
    return Status::Success;
  }
  unsigned GetConcatAxis() const { return axis_; }
  void SetConcatAxis(unsigned axis) { axis_ = axis; }

 private:
  uint32_t rank_;
  std::vector<std::vector<uint32_t>> origins_;
  unsigned axis_ = 1;
};

/// Where each part of a split lies, and its size.
class ViewsDescriptor : public OriginsDescriptor {
 public:
  ViewsDescriptor(uint32_t views = 0, uint32_t rank = 4)
      : OriginsDescriptor(views, rank), sizes_(views, rank) {}

  const OriginsDescriptor& GetOrigins() const { return *this; }
  const uint32_t* GetViewSizes(uint32_t view) const { return sizes_.GetViewOrigin(view); }
  Status SetViewSize(uint32_t view, uint32_t axis, uint32_t value) {
    return sizes_.SetViewOriginCoord(view, axis, value);
  }
  bool HasAxis() const { return axis_.has_value(); }
  int32_t GetAxis() const { return HasAxis() ? axis_.value() : 0; }
  void SetAxis(int32_t axis) { axis_ = axis; }

 private:
  OriginsDescriptor sizes_;
  Optional<int32_t> axis_;
};

/// For tensors of these shapes, one after another along `axis`.
template <class Shapes>
OriginsDescriptor CreateDescriptorForConcatenation(Shapes first, Shapes last, unsigned axis) {
  const auto count = static_cast<uint32_t>(std::distance(first, last));
  OriginsDescriptor views(count, count > 0 ? first->GetNumDimensions() : 0);
  views.SetConcatAxis(axis);
  for (uint32_t view = 0, place = 0; view < count; ++view, ++first) {
    views.SetViewOriginCoord(view, axis, place);
    place += (*first)[axis];
  }
  return views;
}

using ConcatDescriptor = OriginsDescriptor;
using DepthToSpaceDescriptor = SpaceToDepthDescriptor;
using LogSoftmaxDescriptor = SoftmaxDescriptor;
using MergerDescriptor = OriginsDescriptor;
using SplitterDescriptor = ViewsDescriptor;
using UnidirectionalSequenceLstmDescriptor = LstmDescriptor;

}  // namespace armnn
// NOLINTEND(readability-identifier-naming, performance-*)
