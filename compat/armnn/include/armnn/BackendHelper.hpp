#pragma once

#include <deque>
#include <functional>

#include <armnn/INetwork.hpp>

// The layers, by the form of their queries.
#define ULNA_ARMNN_UNARY(X) \
  X(Abs) X(Cast) X(Dequantize) X(Floor) X(Quantize) X(Rank) X(Rsqrt) X(Shape)
// clang-format off: it finds no stable layout for these lists.
#define ULNA_ARMNN_DESCRIBED_UNARY(X)                                                          \
  X(Activation) X(ArgMinMax) X(BatchToSpaceNd) X(BroadcastTo) X(ChannelShuffle)                \
  X(DepthToSpace) X(ElementwiseUnary) X(Fill) X(InstanceNormalization) X(L2Normalization)      \
  X(LogSoftmax) X(Mean) X(Normalization) X(Pad) X(Permute) X(Pooling2d) X(Pooling3d) X(Reduce) \
  X(Reshape) X(Resize) X(Slice) X(Softmax) X(SpaceToBatchNd) X(SpaceToDepth) X(StridedSlice)   \
  X(Tile) X(Transpose)
#define ULNA_ARMNN_BINARY(X) \
  X(Addition)                \
  X(Division)                \
  X(Equal)                   \
  X(GatherNd)                \
  X(Greater) X(Maximum) X(Merge) X(Minimum) X(Multiplication) X(Prelu) X(ReverseV2) X(Subtraction)
#define ULNA_ARMNN_DESCRIBED_BINARY(X) \
  X(BatchMatMul) X(Comparison) X(ElementwiseBinary) X(Gather) X(LogicalBinary)
#define ULNA_ARMNN_OTHERS(X)                                                                   \
  X(BatchNormalization) X(Concat) X(Constant) X(Convolution2d) X(Convolution3d)                \
  X(DepthwiseConvolution) X(DetectionPostProcess) X(DilatedDepthwiseConvolution)               \
  X(FullyConnected) X(Input) X(LogicalUnary) X(Lstm) X(Output) X(QLstm) X(ScatterNd)           \
  X(Splitter) X(Stack) X(TransposeConvolution2d) X(UnidirectionalSequenceLstm)
// clang-format on

// NOLINTBEGIN(readability-identifier-naming, performance-*): Arm NN sets these signatures.
namespace armnn {

/// Says whether one back end runs a layer, which it finds out by planning that.
class ULNA_ARMNN_API LayerSupportHandle {
 public:
  using Info = const TensorInfo&;
  using Infos = std::vector<const TensorInfo*>;

  /// Where to say why not: a string, or else `room` characters.
  struct Reason {
    Reason(Optional<std::string&> string = {}) : words(std::move(string)) {}
    Reason(EmptyOptional /*nowhere*/) {}
    Reason(std::string& string) : words(string) {}
    Reason(char* buffer) : characters(buffer) {}

    Optional<std::string&> words;
    char* characters = nullptr;
  };

  explicit LayerSupportHandle(BackendId backend) : backend_(std::move(backend)) {}

  bool IsBackendRegistered() const;

  // Release 20.08 gives a pointer.
  const LayerSupportHandle* operator->() const { return this; }
  explicit operator bool() const { return IsBackendRegistered(); }
  operator std::shared_ptr<LayerSupportHandle>() const {
    return std::make_shared<LayerSupportHandle>(*this);
  }

#define ULNA_WHY Reason why = {}, size_t room = 1024
#define ULNA_ASK(call, ...) \
  Ask([&](INetwork& network) { return network.call; }, __VA_ARGS__, why, room)
#define ULNA_QUERY(Name)                                     \
  bool Is##Name##Supported(Info x, Info y, ULNA_WHY) const { \
    return ULNA_ASK(Add##Name##Layer(), {&x}, {&y});         \
  }
  ULNA_ARMNN_UNARY(ULNA_QUERY)
#undef ULNA_QUERY
#define ULNA_QUERY(Name)                                                                \
  bool Is##Name##Supported(Info x, Info y, const Name##Descriptor& d, ULNA_WHY) const { \
    return ULNA_ASK(Add##Name##Layer(d), {&x}, {&y});                                   \
  }
  ULNA_ARMNN_DESCRIBED_UNARY(ULNA_QUERY)
#undef ULNA_QUERY
#define ULNA_QUERY(Name)                                             \
  bool Is##Name##Supported(Info a, Info b, Info y, ULNA_WHY) const { \
    return ULNA_ASK(Add##Name##Layer(), {&a, &b}, {&y});             \
  }
  ULNA_ARMNN_BINARY(ULNA_QUERY)
#undef ULNA_QUERY
#define ULNA_QUERY(Name)                                                                        \
  bool Is##Name##Supported(Info a, Info b, Info y, const Name##Descriptor& d, ULNA_WHY) const { \
    return ULNA_ASK(Add##Name##Layer(d), {&a, &b}, {&y});                                       \
  }
  ULNA_ARMNN_DESCRIBED_BINARY(ULNA_QUERY)
#undef ULNA_QUERY

  bool IsInputSupported(Info x, ULNA_WHY) const { return IsCastSupported(x, x, why, room); }
  bool IsOutputSupported(Info y, ULNA_WHY) const { return IsCastSupported(y, y, why, room); }
  bool IsConstantSupported(Info y, ULNA_WHY) const { return IsCastSupported(y, y, why, room); }
  bool IsLogicalUnarySupported(Info x, Info y, const ElementwiseUnaryDescriptor& d,
                               ULNA_WHY) const {
    return IsElementwiseUnarySupported(x, y, d, why, room);
  }
  bool IsBatchNormalizationSupported(Info x, Info y, Info mean, Info variance, Info beta,
                                     Info gamma, const BatchNormalizationDescriptor& d,
                                     ULNA_WHY) const {
    return ULNA_ASK(
        AddBatchNormalizationLayer(d, Zeros(mean), Zeros(variance), Zeros(beta), Zeros(gamma)),
        {&x}, {&y});
  }
  bool IsConcatSupported(const Infos& parts, Info y, const OriginsDescriptor& d, ULNA_WHY) const {
    return ULNA_ASK(AddConcatLayer(d), parts, {&y});
  }
  bool IsStackSupported(const Infos& parts, Info y, const StackDescriptor& d, ULNA_WHY) const {
    return ULNA_ASK(AddStackLayer(d), parts, {&y});
  }
  bool IsSplitterSupported(Info x, const std::vector<std::reference_wrapper<TensorInfo>>& parts,
                           const ViewsDescriptor& d, ULNA_WHY) const {
    Infos outputs;
    outputs.reserve(parts.size());
    for (Info part : parts) outputs.push_back(&part);
    return ULNA_ASK(AddSplitterLayer(d), {&x}, outputs);
  }
  bool IsScatterNdSupported(Info x, Info indices, Info updates, Info y,
                            const ScatterNdDescriptor& d, ULNA_WHY) const {
    return ULNA_ASK(AddScatterNdLayer(d), {&x, &indices, &updates}, {&y});
  }
  bool IsDetectionPostProcessSupported(Info offsets, Info scores, Info anchors, Info boxes,
                                       Info classes, Info best, Info count,
                                       const DetectionPostProcessDescriptor& d, ULNA_WHY) const {
    return ULNA_ASK(AddDetectionPostProcessLayer(d, Zeros(anchors)), {&offsets, &scores},
                    {&boxes, &classes, &best, &count});
  }

  bool IsConvolution2dSupported(Info x, Info y, const Convolution2dDescriptor& d, Info weights,
                                const Optional<TensorInfo>& bias, ULNA_WHY) const {
    return ULNA_ASK(AddConvolution2dLayer(d, Zeros(weights), Zeros(bias)), {&x}, {&y});
  }
  bool IsConvolution3dSupported(Info x, Info y, const Convolution3dDescriptor& d, Info weights,
                                const Optional<TensorInfo>& bias, ULNA_WHY) const {
    return ULNA_ASK(AddConvolution3dLayer(d), {&x, &weights, bias ? &bias.value() : nullptr}, {&y});
  }
  bool IsDepthwiseConvolutionSupported(Info x, Info y, const DepthwiseConvolution2dDescriptor& d,
                                       Info weights, const Optional<TensorInfo>& bias,
                                       ULNA_WHY) const {
    // The weights may be in either release's layout.
    return ULNA_ASK(AddDepthwiseConvolution2dLayer(d),
                    {&x, &weights, bias ? &bias.value() : nullptr}, {&y}) ||
           ULNA_ASK(AddDepthwiseConvolution2dLayer(d, Zeros(weights), Zeros(bias)), {&x}, {&y});
  }
  bool IsDilatedDepthwiseConvolutionSupported(Info x, Info y,
                                              const DepthwiseConvolution2dDescriptor& d,
                                              Info weights, const Optional<TensorInfo>& bias,
                                              ULNA_WHY) const {
    return IsDepthwiseConvolutionSupported(x, y, d, weights, bias, why, room);
  }
  bool IsTransposeConvolution2dSupported(Info x, Info y, const TransposeConvolution2dDescriptor& d,
                                         Info weights, const Optional<TensorInfo>& bias,
                                         ULNA_WHY) const {
    return ULNA_ASK(AddTransposeConvolution2dLayer(d, Zeros(weights), Zeros(bias)), {&x}, {&y});
  }
  bool IsFullyConnectedSupported(Info x, Info y, Info weights, Info bias,
                                 const FullyConnectedDescriptor& d, ULNA_WHY) const {
    return ULNA_ASK(AddFullyConnectedLayer(d, Zeros(weights), Zeros(Optional<TensorInfo>(bias))),
                    {&x}, {&y});
  }

  bool IsLstmSupported(Info x, Info hidden, Info cell, Info scratch, Info newHidden, Info newCell,
                       Info y, const LstmDescriptor& d, const LstmInputParamsInfo& operands,
                       ULNA_WHY) const {
    return ULNA_ASK(AddLstmLayer(d, ZeroOperands(operands)), {&x, &hidden, &cell},
                    {&scratch, &newHidden, &newCell, &y});
  }
  bool IsQLstmSupported(Info x, Info hidden, Info cell, Info newHidden, Info newCell, Info y,
                        const QLstmDescriptor& d, const LstmInputParamsInfo& operands,
                        ULNA_WHY) const {
    return ULNA_ASK(AddQLstmLayer(d, ZeroOperands(operands)), {&x, &hidden, &cell},
                    {&newHidden, &newCell, &y});
  }
  bool IsUnidirectionalSequenceLstmSupported(Info x, Info hidden, Info cell, Info newHidden,
                                             Info newCell, Info y, const LstmDescriptor& d,
                                             const LstmInputParamsInfo& operands, ULNA_WHY) const {
    return ULNA_ASK(AddUnidirectionalSequenceLstmLayer(d, ZeroOperands(operands)),
                    {&x, &hidden, &cell}, {&newHidden, &newCell, &y});
  }
#undef ULNA_ASK
#undef ULNA_WHY

 private:
  /// A constant for a layer that is only planned.
  class Zeros {
   public:
    explicit Zeros(Info info) : info_(info), bytes_(info.GetNumBytes() + 1) {}
    explicit Zeros(const Optional<TensorInfo>& info) : Zeros(info ? info.value() : TensorInfo()) {}

    operator ConstTensor() const { return {info_, bytes_.data()}; }
    operator Optional<ConstTensor>() const { return ConstTensor(info_, bytes_.data()); }

   private:
    TensorInfo info_;
    std::vector<char> bytes_;
  };

  class ULNA_ARMNN_API ZeroOperands : public LstmInputParams {
   public:
    explicit ZeroOperands(const LstmInputParamsInfo& infos);

   private:
    std::deque<Zeros> memory_;
    std::deque<ConstTensor> tensors_;
  };

  bool Ask(const std::function<IConnectableLayer*(INetwork&)>& add, const Infos& inputs,
           const Infos& outputs, Reason why, size_t room) const;

  BackendId backend_;
};

using ILayerSupport = LayerSupportHandle;

inline LayerSupportHandle GetILayerSupportByBackendId(const BackendId& backend) {
  return LayerSupportHandle(backend);
}

// Release 20.08 also has each query as a function, with the back end first.
#define ULNA_QUERY(Name)                                                                           \
  template <class... Arguments>                                                                    \
  bool Is##Name##Supported(const BackendId& backend, Arguments&&... arguments) {                   \
    return LayerSupportHandle(backend).Is##Name##Supported(std::forward<Arguments>(arguments)...); \
  }
ULNA_ARMNN_UNARY(ULNA_QUERY)
ULNA_ARMNN_DESCRIBED_UNARY(ULNA_QUERY)
ULNA_ARMNN_BINARY(ULNA_QUERY)
ULNA_ARMNN_DESCRIBED_BINARY(ULNA_QUERY)
ULNA_ARMNN_OTHERS(ULNA_QUERY)
#undef ULNA_QUERY

}  // namespace armnn
// NOLINTEND(readability-identifier-naming, performance-*)
