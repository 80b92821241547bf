#pragma once

#include <algorithm>
#include <memory>
#include <optional>

#include <ulna/backend/backend.hpp>
#include <ulna/backend/elements.hpp>
#include <ulna/backend/host_handle.hpp>

#include "backends/cpu/kernels/kernels.hpp"
#include "base/arithmetic.hpp"
#include "os/thread_pool.hpp"

// What all of the back end's workloads share.

namespace ulna::cpu {

/// What a session runs on.
struct Target {
  const kernels::Kernels* kernels = nullptr;
  int threads = 1;
  bool fast_math = false;
  bool winograd = true;

  /// The threads worth waking for work that would take one about `cycles`.
  int threads_for(double cycles) const;
};

template <class T = std::byte>
T* data_of(const TensorHandle* handle) {
  return handle ? reinterpret_cast<T*>(host_address(handle)) : nullptr;
}

/// The extents in this run.
inline const Shape& shape_of(const TensorHandle* handle) {
  return static_cast<const HostTensorHandle*>(handle)->info().shape;
}

class CpuWorkload : public Workload {
 public:
  WorkloadTraits traits() const final { return traits_; }
  void run(const Operands& operands) const final;

 protected:
  virtual void compute(const Operands& operands) const = 0;

  /// Adds to the scratch memory that the step asks for, and gives the new part's offset.
  size_t reserve_scratch(uint64_t bytes);
  /// Gives each of `threads_` a share of `bytes`, in a step that has no other scratch memory.
  void reserve_shares(uint64_t bytes);
  std::byte* share_of(const Operands& operands, int worker) const {
    return data_of(operands.scratch) + worker * share_bytes_;
  }

  WorkloadTraits traits_;
  int threads_ = 1;

 private:
  size_t share_bytes_ = 0;
};

using WorkloadPointer = std::unique_ptr<Workload>;

template <class T>
std::byte* bytes_of(T* data) {
  return const_cast<std::byte*>(reinterpret_cast<const std::byte*>(data));
}

/// The distance between rows of the last axis, which is wider for a strided operand.
int64_t row_stride(const TensorHandle* handle);

/// So that threads' parts of scratch memory are aligned, and share no cache line.
constexpr uint64_t whole_lines(uint64_t bytes) {
  return round_up(bytes, buffer_alignment);
}

/// Calls `visit(first, count, worker)` for ranges that cover `total`, in multiples of `grain`.
template <class Visit>
void parallel_ranges(const Context& context, int threads, int64_t total, int64_t grain,
                     Visit visit) {
  if (threads == 1) return visit(int64_t{0}, total, 0);
  // A few for each thread, so that a late one holds nothing up.
  const int64_t size = round_up(ceil_div(total, 4 * threads), grain);
  parallel_for(context, threads, ceil_div(total, size), [&](int64_t index, int worker) {
    visit(index * size, std::min(size, total - index * size), worker);
  });
}

/// For an 8-bit tensor, limited to `bounds`.
kernels::ByteEncoding byte_encoding(const TensorInfo& info, const Bounds& bounds = {});

/// Clamps a value of the tensor's own type, and gives it as it is stored.
inline std::byte encode(int64_t value, kernels::ByteEncoding encoding) {
  const int64_t clamped = std::clamp<int64_t>(value + encoding.flip, encoding.min, encoding.max);
  return static_cast<std::byte>(clamped ^ encoding.flip);
}

/// Refuses by the type of `info`, unless `condition` holds.
Support if_type(bool condition, const TensorInfo& info);
inline Support if_floats_or_bytes(const TensorInfo& info) {
  return if_type(info.type == DataType::float32 || is_8_bit(info.type), info);
}

/// A tensor as [outer, length, inner] around some of its axes.
struct AxisSplit {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;

  /// Nothing if a longer axis lies between two of `axes`.
  static std::optional<AxisSplit> of(const Shape& shape, Axes axes);
};

}  // namespace ulna::cpu
