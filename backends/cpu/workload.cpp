#include "backends/cpu/workload.hpp"

#include "base/text.hpp"
#include "os/float_mode.hpp"

namespace ulna::cpu {

int Target::threads_for(double cycles) const {
  // Handing work over, and moving its data between caches, takes a microsecond or two.
  constexpr double least_share = 6000;
  return static_cast<int>(std::clamp<double>(cycles / least_share, 1, threads));
}

void CpuWorkload::run(const Operands& operands) const {
  const FloatMode mode(Denormals::flush);
  compute(operands);
}

size_t CpuWorkload::reserve_scratch(uint64_t bytes) {
  const uint64_t offset = traits_.scratch_bytes;
  traits_.scratch_bytes = checked_add(offset, whole_lines(bytes));
  return to_size(offset);
}

void CpuWorkload::reserve_shares(uint64_t bytes) {
  share_bytes_ = to_size(whole_lines(bytes));
  reserve_scratch(threads_ * whole_lines(bytes));
}

int64_t row_stride(const TensorHandle* handle) {
  const Shape& strides = static_cast<const HostTensorHandle*>(handle)->strides();
  return strides.rank() < 2 ? 0 : strides[strides.rank() - 2];
}

kernels::ByteEncoding byte_encoding(const TensorInfo& info, const Bounds& bounds) {
  const uint8_t flip = info.type == DataType::int8 ? 0x80 : 0;
  const auto as_unsigned = [&](double value) {
    return static_cast<uint8_t>(std::clamp(value + flip, 0.0, 255.0));
  };
  return {flip, as_unsigned(info.quantization.zero_point()), as_unsigned(bounds.min),
          as_unsigned(bounds.max)};
}

Support if_type(bool condition, const TensorInfo& info) {
  return condition ? Support::yes() : Support::no(text("has no kernel for {} here", info.type));
}

std::optional<AxisSplit> AxisSplit::of(const Shape& shape, Axes axes) {
  AxisSplit split;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) continue;
    if (!axes.contains(axis)) {
      (split.length == 1 ? split.outer : split.inner) *= shape[axis];
    } else if (split.inner == 1) {
      split.length *= shape[axis];
    } else {
      return std::nullopt;
    }
  }
  return split;
}

}  // namespace ulna::cpu
