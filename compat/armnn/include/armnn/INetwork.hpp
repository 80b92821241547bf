#pragma once

#include <memory>

#include <armnn/BackendOptions.hpp>
#include <armnn/Deprecated.hpp>
#include <armnn/IConnectableLayer.hpp>
#include <armnn/LstmParams.hpp>
#include <armnn/Utils.hpp>

// NOLINTBEGIN(readability-identifier-naming, performance-*): Arm NN sets these signatures.
namespace armnn {

class INetwork;
using INetworkPtr = std::unique_ptr<INetwork, void (*)(INetwork*)>;

/// Layers that are added in code, or else a parsed model, to which none can be added. A layer keeps
/// a copy of its constants.
class ULNA_ARMNN_API INetwork {
 public:
  using Added = IConnectableLayer*;
  using Name = const char*;

  /// Shapes are always inferred, whatever the options say.
  static INetwork* CreateRaw(const NetworkOptions& options = {});
  static INetworkPtr Create(const NetworkOptions& options = {}) {
    return {CreateRaw(options), Destroy};
  }
  static void Destroy(INetwork* network);

  /// Lists the layers on standard output.
  Status PrintGraph() const;

  Added AddInputLayer(LayerBindingId binding, Name name = nullptr);
  Added AddOutputLayer(LayerBindingId binding, Name name = nullptr);
  Added AddConstantLayer(const ConstTensor& tensor, Name name = nullptr);

  // A product that is given no weights here has them, and any bias, as inputs. Depthwise weights
  // are then [1, H, W, outputs], and otherwise [multiplier, channels, H, W], as in release 20.08.
  Added AddAbsLayer(Name name = nullptr);
  Added AddActivationLayer(const ActivationDescriptor& d, Name name = nullptr);
  Added AddAdditionLayer(Name name = nullptr);
  Added AddArgMinMaxLayer(const ArgMinMaxDescriptor& d, Name name = nullptr);
  Added AddBatchMatMulLayer(const BatchMatMulDescriptor& d, Name name = nullptr);
  Added AddBatchNormalizationLayer(const BatchNormalizationDescriptor& d, const ConstTensor& mean,
                                   const ConstTensor& variance, const ConstTensor& beta,
                                   const ConstTensor& gamma, Name name = nullptr);
  Added AddBatchToSpaceNdLayer(const BatchToSpaceNdDescriptor& d, Name name = nullptr);
  Added AddBroadcastToLayer(const BroadcastToDescriptor& d, Name name = nullptr);
  Added AddCastLayer(Name name = nullptr);
  Added AddChannelShuffleLayer(const ChannelShuffleDescriptor& d, Name name = nullptr);
  Added AddComparisonLayer(const ComparisonDescriptor& d, Name name = nullptr);
  Added AddConcatLayer(const OriginsDescriptor& d, Name name = nullptr);
  Added AddConvolution2dLayer(const Convolution2dDescriptor& d, Name name = nullptr);
  Added AddConvolution2dLayer(const Convolution2dDescriptor& d, const ConstTensor& weights,
                              const Optional<ConstTensor>& bias, Name name = nullptr);
  Added AddConvolution3dLayer(const Convolution3dDescriptor& d, Name name = nullptr);
  Added AddDepthToSpaceLayer(const DepthToSpaceDescriptor& d, Name name = nullptr);
  Added AddDepthwiseConvolution2dLayer(const DepthwiseConvolution2dDescriptor& d,
                                       Name name = nullptr);
  Added AddDepthwiseConvolution2dLayer(const DepthwiseConvolution2dDescriptor& d,
                                       const ConstTensor& weights,
                                       const Optional<ConstTensor>& bias, Name name = nullptr);
  Added AddDequantizeLayer(Name name = nullptr);
  Added AddDetectionPostProcessLayer(const DetectionPostProcessDescriptor& d,
                                     const ConstTensor& anchors, Name name = nullptr);
  Added AddDivisionLayer(Name name = nullptr);
  Added AddElementwiseBinaryLayer(const ElementwiseBinaryDescriptor& d, Name name = nullptr);
  Added AddElementwiseUnaryLayer(const ElementwiseUnaryDescriptor& d, Name name = nullptr);
  Added AddEqualLayer(Name name = nullptr);
  Added AddFillLayer(const FillDescriptor& d, Name name = nullptr);
  Added AddFloorLayer(Name name = nullptr);
  Added AddFullyConnectedLayer(const FullyConnectedDescriptor& d, Name name = nullptr);
  Added AddFullyConnectedLayer(const FullyConnectedDescriptor& d, const ConstTensor& weights,
                               const Optional<ConstTensor>& bias, Name name = nullptr);
  Added AddGatherLayer(const GatherDescriptor& d, Name name = nullptr);
  Added AddGatherNdLayer(Name name = nullptr);
  Added AddGreaterLayer(Name name = nullptr);
  Added AddInstanceNormalizationLayer(const InstanceNormalizationDescriptor& d,
                                      Name name = nullptr);
  Added AddL2NormalizationLayer(const L2NormalizationDescriptor& d, Name name = nullptr);
  Added AddLogicalBinaryLayer(const LogicalBinaryDescriptor& d, Name name = nullptr);
  Added AddLogSoftmaxLayer(const LogSoftmaxDescriptor& d, Name name = nullptr);
  Added AddLstmLayer(const LstmDescriptor& d, const LstmInputParams& operands, Name name = nullptr);
  Added AddMaximumLayer(Name name = nullptr);
  Added AddMeanLayer(const MeanDescriptor& d, Name name = nullptr);
  Added AddMergeLayer(Name name = nullptr);
  Added AddMinimumLayer(Name name = nullptr);
  Added AddMultiplicationLayer(Name name = nullptr);
  Added AddNormalizationLayer(const NormalizationDescriptor& d, Name name = nullptr);
  Added AddPadLayer(const PadDescriptor& d, Name name = nullptr);
  Added AddPermuteLayer(const PermuteDescriptor& d, Name name = nullptr);
  Added AddPooling2dLayer(const Pooling2dDescriptor& d, Name name = nullptr);
  Added AddPooling3dLayer(const Pooling3dDescriptor& d, Name name = nullptr);
  Added AddPreluLayer(Name name = nullptr);
  Added AddQLstmLayer(const QLstmDescriptor& d, const LstmInputParams& operands,
                      Name name = nullptr);
  Added AddQuantizeLayer(Name name = nullptr);
  Added AddRankLayer(Name name = nullptr);
  Added AddReduceLayer(const ReduceDescriptor& d, Name name = nullptr);
  Added AddReshapeLayer(const ReshapeDescriptor& d, Name name = nullptr);
  Added AddResizeLayer(const ResizeDescriptor& d, Name name = nullptr);
  Added AddResizeBilinearLayer(const ResizeBilinearDescriptor& d, Name name = nullptr);
  Added AddReverseV2Layer(Name name = nullptr);
  Added AddRsqrtLayer(Name name = nullptr);
  Added AddScatterNdLayer(const ScatterNdDescriptor& d, Name name = nullptr);
  Added AddShapeLayer(Name name = nullptr);
  Added AddSliceLayer(const SliceDescriptor& d, Name name = nullptr);
  Added AddSoftmaxLayer(const SoftmaxDescriptor& d, Name name = nullptr);
  Added AddSpaceToBatchNdLayer(const SpaceToBatchNdDescriptor& d, Name name = nullptr);
  Added AddSpaceToDepthLayer(const SpaceToDepthDescriptor& d, Name name = nullptr);
  Added AddSplitterLayer(const ViewsDescriptor& d, Name name = nullptr);
  Added AddStackLayer(const StackDescriptor& d, Name name = nullptr);
  Added AddStandInLayer(const StandInDescriptor& d, Name name = nullptr);
  Added AddStridedSliceLayer(const StridedSliceDescriptor& d, Name name = nullptr);
  Added AddSubtractionLayer(Name name = nullptr);
  Added AddSwitchLayer(Name name = nullptr);
  Added AddTileLayer(const TileDescriptor& d, Name name = nullptr);
  Added AddTransposeLayer(const TransposeDescriptor& d, Name name = nullptr);
  Added AddTransposeConvolution2dLayer(const TransposeConvolution2dDescriptor& d,
                                       const ConstTensor& weights,
                                       const Optional<ConstTensor>& bias, Name name = nullptr);
  Added AddUnidirectionalSequenceLstmLayer(const LstmDescriptor& d, const LstmInputParams& operands,
                                           Name name = nullptr);
  Added AddQuantizedLstmLayer(const LstmInputParams& operands, Name name = nullptr);

  // Shorter forms in release 20.08.
  Added AddConvolution2dLayer(const Convolution2dDescriptor& d, const ConstTensor& weights,
                              Name name = nullptr) {
    return AddConvolution2dLayer(d, weights, EmptyOptional(), name);
  }
  Added AddDepthwiseConvolution2dLayer(const DepthwiseConvolution2dDescriptor& d,
                                       const ConstTensor& weights, Name name = nullptr) {
    return AddDepthwiseConvolution2dLayer(d, weights, EmptyOptional(), name);
  }
  Added AddFullyConnectedLayer(const FullyConnectedDescriptor& d, const ConstTensor& weights,
                               Name name = nullptr) {
    return AddFullyConnectedLayer(d, weights, EmptyOptional(), name);
  }
  Added AddGatherLayer(Name name = nullptr) { return AddGatherLayer(GatherDescriptor(), name); }
  Added AddMergerLayer(const OriginsDescriptor& d, Name name = nullptr) {
    return AddConcatLayer(d, name);
  }

 protected:
  INetwork() = default;
  ~INetwork() = default;
};

class ULNA_ARMNN_API IOptimizedNetwork {
 public:
  static void Destroy(IOptimizedNetwork* network);

  /// Lists the steps on standard output.
  Status PrintGraph();
  Status SerializeToDot(std::ostream& out) const;
  size_t GetNumInputs() const;
  size_t GetNumOutputs() const;

 protected:
  IOptimizedNetwork() = default;
  ~IOptimizedNetwork() = default;
};

using IOptimizedNetworkPtr = std::unique_ptr<IOptimizedNetwork, void (*)(IOptimizedNetwork*)>;

struct OptimizerOptions {
  OptimizerOptions() = default;
  OptimizerOptions(bool toFp16, bool debug, bool toBf16 = false,
                   ShapeInferenceMethod method = ShapeInferenceMethod::ValidateOnly,
                   bool imports = false, ModelOptions options = {}, bool exports = false,
                   bool debugToFile = false, bool expanded = false)
      : m_ReduceFp32ToFp16(toFp16),
        m_Debug(debug),
        m_ReduceFp32ToBf16(toBf16),
        m_shapeInferenceMethod(method),
        m_ImportEnabled(imports),
        m_ModelOptions(std::move(options)),
        m_ExportEnabled(exports),
        m_DebugToFile(debugToFile),
        m_AllowExpandedDims(expanded) {}
  OptimizerOptions(bool toFp16, bool debug, bool toBf16, bool imports, ModelOptions options = {},
                   bool exports = false, bool debugToFile = false)
      : OptimizerOptions(toFp16, debug, toBf16, ShapeInferenceMethod::ValidateOnly, imports,
                         std::move(options), exports, debugToFile) {}

  bool m_ReduceFp32ToFp16 = false;
  bool m_Debug = false;
  bool m_ReduceFp32ToBf16 = false;
  ShapeInferenceMethod m_shapeInferenceMethod = ShapeInferenceMethod::ValidateOnly;
  bool m_ImportEnabled = false;
  ModelOptions m_ModelOptions;
  bool m_ExportEnabled = false;
  bool m_DebugToFile = false;
  bool m_AllowExpandedDims = false;
  bool m_ProfilingEnabled = false;
};

/// The same options, as releases from 23.05 on spell them.
class OptimizerOptionsOpaque : public OptimizerOptions {
 public:
  using OptimizerOptions::OptimizerOptions;
  OptimizerOptionsOpaque() = default;
  OptimizerOptionsOpaque(const OptimizerOptions& options) : OptimizerOptions(options) {}

  bool GetReduceFp32ToFp16() const { return m_ReduceFp32ToFp16; }
  void SetReduceFp32ToFp16(bool value) { m_ReduceFp32ToFp16 = value; }
  bool GetDebugEnabled() const { return m_Debug; }
  void SetDebugEnabled(bool value) { m_Debug = value; }
  bool GetDebugToFileEnabled() const { return m_DebugToFile; }
  void SetDebugToFileEnabled(bool value) { m_DebugToFile = value; }
  bool GetImportEnabled() const { return m_ImportEnabled; }
  void SetImportEnabled(bool value) { m_ImportEnabled = value; }
  bool GetExportEnabled() const { return m_ExportEnabled; }
  void SetExportEnabled(bool value) { m_ExportEnabled = value; }
  bool GetProfilingEnabled() const { return m_ProfilingEnabled; }
  void SetProfilingEnabled(bool value) { m_ProfilingEnabled = value; }
  bool GetAllowExpandedDims() const { return m_AllowExpandedDims; }
  void SetAllowExpandedDims(bool value) { m_AllowExpandedDims = value; }
  ShapeInferenceMethod GetShapeInferenceMethod() const { return m_shapeInferenceMethod; }
  void SetShapeInferenceMethod(ShapeInferenceMethod value) { m_shapeInferenceMethod = value; }
  bool GetReduceFp32ToBf16() const { return m_ReduceFp32ToBf16; }
  ModelOptions GetModelOptions() const { return m_ModelOptions; }
  void AddModelOption(BackendOptions options) { m_ModelOptions.push_back(std::move(options)); }
};

/// Plans the network. Throws, and adds to `messages`, if the back ends can't run all of it.
ULNA_ARMNN_API IOptimizedNetworkPtr
Optimize(const INetwork& network, const std::vector<BackendId>& backends, const IDeviceSpec& device,
         const OptimizerOptionsOpaque& options = {},
         Optional<std::vector<std::string>&> messages = EmptyOptional());

}  // namespace armnn
// NOLINTEND(readability-identifier-naming, performance-*)
