#pragma once

#include <cstdint>
#include <functional>
#include <ostream>
#include <string>
#include <unordered_set>
#include <vector>

#include <armnn/Exceptions.hpp>

// NOLINTBEGIN(readability-identifier-naming, performance-*): Arm NN sets these signatures.
namespace armnn {

constexpr unsigned MaxNumOfTensorDimensions = 8;

using LayerBindingId = int;
using NetworkId = int;
using ImportedInputId = unsigned;
using ImportedOutputId = unsigned;
using LayerGuid = uint64_t;
using MemorySourceFlags = unsigned;

enum class Status { Success, Failure };
enum class DataLayout { NCHW = 1, NHWC, NDHWC, NCDHW };
enum class Dimensionality { NotSpecified, Specified, Scalar };
enum class ShapeInferenceMethod { ValidateOnly, InferAndValidate };
enum class ProfilingDetailsMethod { Undefined, DetailsWithEvents, DetailsOnly };
enum class MemorySource { Undefined = 0, Malloc = 1, DmaBuf = 2, DmaBufProtected = 4, Gralloc = 8 };
enum class LogSeverity { Trace, Debug, Info, Warning, Error, Fatal };
enum class Compute { Undefined, CpuRef, CpuAcc, GpuAcc };

enum class ActivationFunction {
  Sigmoid,
  TanH,
  Linear,
  ReLu,
  BoundedReLu,
  SoftReLu,
  LeakyReLu,
  Abs,
  Sqrt,
  Square,
  Elu,
  HardSwish,
  Gelu
};
enum class ArgMinMaxFunction { Min, Max };
enum class BinaryOperation { Add, Div, Maximum, Minimum, Mul, Sub, SqDiff, Power, FloorDiv };
enum class ComparisonOperation { Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual };
enum class LogicalBinaryOperation { LogicalAnd, LogicalOr };
enum class NormalizationAlgorithmChannel { Across, Within };
enum class NormalizationAlgorithmMethod { LocalBrightness, LocalContrast };
enum class OutputShapeRounding { Floor, Ceiling };
enum class PaddingMethod { IgnoreValue, Exclude };
enum class PaddingMode { Constant, Reflect, Symmetric };
enum class PoolingAlgorithm { Max, Average, L2 };
enum class ReduceOperation { Sum, Max, Mean, Min, Prod };
enum class ResizeMethod { Bilinear, NearestNeighbor };
enum class ScatterNdFunction { Update, Add, Sub, Max, Min, Mul };
enum class UnaryOperation { Abs, Exp, Sqrt, Rsqrt, Neg, LogicalNot, Log, Sin, Ceil };

enum class LayerType {
  Activation,
  Addition,
  ArgMinMax,
  BatchNormalization,
  BatchToSpaceNd,
  Comparison,
  Concat,
  Constant,
  ConvertFp16ToFp32,
  ConvertFp32ToFp16,
  Convolution2d,
  Debug,
  DepthToSpace,
  DepthwiseConvolution2d,
  Dequantize,
  DetectionPostProcess,
  Division,
  ElementwiseUnary,
  FakeQuantization,
  Fill,
  Floor,
  FullyConnected,
  Gather,
  Input,
  InstanceNormalization,
  L2Normalization,
  LogicalBinary,
  LogSoftmax,
  Lstm,
  QLstm,
  Map,
  Maximum,
  Mean,
  MemCopy,
  MemImport,
  Merge,
  Minimum,
  Multiplication,
  Normalization,
  Output,
  Pad,
  Permute,
  Pooling2d,
  PreCompiled,
  Prelu,
  Quantize,
  QuantizedLstm,
  Reshape,
  Rank,
  Resize,
  Reduce,
  Slice,
  Softmax,
  SpaceToBatchNd,
  SpaceToDepth,
  Splitter,
  Stack,
  StandIn,
  StridedSlice,
  Subtraction,
  Switch,
  Transpose,
  TransposeConvolution2d,
  Unmap,
  Cast,
  Shape,
  UnidirectionalSequenceLstm,
  ChannelShuffle,
  Convolution3d,
  Pooling3d,
  GatherNd,
  BatchMatMul,
  ElementwiseBinary,
  ReverseV2,
  Tile,
  Fused,
  BroadcastTo,
  ScatterNd
};

/// With the numbers of Arm NN 20.08.
enum class DataType {
  Float16,
  Float32,
  QAsymmU8,
  Signed32,
  Boolean,
  QSymmS16,
  QSymmS8 = 7,
  QAsymmS8,
  BFloat16,
  Signed64,
  QuantisedAsymm8 = QAsymmU8,
  QuantisedSymm16 = QSymmS16,
};

constexpr const char* GetComputeDeviceAsCString(Compute compute) {
  switch (compute) {
    case Compute::CpuRef: return "CpuRef";
    case Compute::CpuAcc: return "CpuAcc";
    case Compute::GpuAcc: return "GpuAcc";
    default: return "Unknown";
  }
}

class BackendId {
 public:
  BackendId(Compute compute = Compute::Undefined) : name_(GetComputeDeviceAsCString(compute)) {}
  BackendId(std::string name) : name_(std::move(name)) {}
  BackendId(const char* name) : name_(name) {}

  const std::string& Get() const { return name_; }
  operator std::string() const { return name_; }
  bool IsCpuRef() const { return *this == Compute::CpuRef; }
  bool IsCpuAcc() const { return *this == Compute::CpuAcc; }
  bool IsGpuAcc() const { return *this == Compute::GpuAcc; }
  bool IsUndefined() const { return *this == Compute::Undefined; }
  bool IsEmpty() const { return name_.empty(); }

  friend bool operator==(const BackendId& a, const BackendId& b) { return a.name_ == b.name_; }
  friend bool operator!=(const BackendId& a, const BackendId& b) { return !(a == b); }
  friend bool operator<(const BackendId& a, const BackendId& b) { return a.name_ < b.name_; }
  friend std::ostream& operator<<(std::ostream& out, const BackendId& id) {
    return out << id.name_;
  }

 private:
  std::string name_;
};

inline std::ostream& operator<<(std::ostream& out, Compute compute) {
  return out << GetComputeDeviceAsCString(compute);
}

}  // namespace armnn

template <>
struct std::hash<armnn::BackendId> {
  size_t operator()(const armnn::BackendId& id) const noexcept { return hash<string>()(id.Get()); }
};

namespace armnn {

using BackendIdVector = std::vector<BackendId>;
using BackendIdSet = std::unordered_set<BackendId>;

template <template <class...> class Container, class... Rest>
std::ostream& operator<<(std::ostream& out, const Container<BackendId, Rest...>& ids) {
  out << '[';
  for (const BackendId& id : ids) out << id << ' ';
  return out << ']';
}

/// Says for each axis where it goes.
class ULNA_ARMNN_API PermutationVector {
 public:
  using ValueType = unsigned;
  using SizeType = unsigned;

  PermutationVector() = default;
  /// Throws unless it lists each axis once.
  PermutationVector(const unsigned* places, unsigned count);
  PermutationVector(std::initializer_list<unsigned> places)
      : PermutationVector(places.begin(), static_cast<unsigned>(places.size())) {}

  unsigned operator[](unsigned axis) const;
  unsigned GetSize() const { return static_cast<unsigned>(places_.size()); }
  auto begin() const { return places_.begin(); }
  auto end() const { return places_.end(); }
  bool IsEqual(const PermutationVector& other) const { return places_ == other.places_; }
  bool IsInverse(const PermutationVector& other) const;

 private:
  std::vector<unsigned> places_;
};

class IDeviceSpec {
 public:
  /// Those that this machine can run.
  virtual const BackendIdSet& GetSupportedBackends() const = 0;

 protected:
  ~IDeviceSpec() = default;
};

}  // namespace armnn
// NOLINTEND(readability-identifier-naming, performance-*)
