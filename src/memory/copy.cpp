#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include <ulna/backend/copy.hpp>
#include <ulna/backend/host_handle.hpp>

#include "base/fail.hpp"

namespace ulna {
namespace {

/// One loop of a copy. Strides are in bytes.
struct Loop {
  int64_t extent = 1;
  int64_t from_stride = 0;
  int64_t to_stride = 0;

  /// Whether this goes on exactly where `inner` ends, on both sides.
  bool continues(const Loop& inner) const {
    return from_stride == inner.from_stride * inner.extent &&
           to_stride == inner.to_stride * inner.extent;
  }
};

/// The fewest nested loops, over runs of neighbouring elements, that cover what two handles share.
class LoopNest {
 public:
  LoopNest(const TensorHandle& from, const TensorHandle& to) {
    loops_[0] = {1, static_cast<int64_t>(size_of(from.info().type)),
                 static_cast<int64_t>(size_of(to.info().type))};
    const int rank = std::max(from.shape().rank(), to.shape().rank());
    for (int back = 1; back <= rank; ++back) {
      const auto [from_extent, from_stride] = axis_from_end(from, back);
      const auto [to_extent, to_stride] = axis_from_end(to, back);
      const int64_t extent = std::min(from_extent, to_extent);
      if (extent == 0) empty_ = true;
      if (extent > 1) insert({extent, from_stride, to_stride});
    }
    merge();
  }

  bool empty() const { return empty_; }
  /// The elements in each run.
  int64_t run_length() const { return loops_[0].extent; }

  /// Calls `copy(to, from, count)` for each run.
  template <class Copy>
  void run(std::byte* to, const std::byte* from, const Copy& copy) const {
    run_loop(std::max(depth_ - 1, 1), to, from, copy);
  }

 private:
  static std::pair<int64_t, int64_t> axis_from_end(const TensorHandle& handle, int back) {
    const int axis = handle.shape().rank() - back;
    if (axis < 0) return {1, 0};
    return {handle.shape()[axis], handle.strides()[axis]};
  }

  /// Loops follow the destination's memory, whatever the order of its axes.
  void insert(const Loop& loop) {
    int place = depth_++;
    for (; place > 1 && std::abs(loops_[place - 1].to_stride) > std::abs(loop.to_stride); --place) {
      loops_[place] = loops_[place - 1];
    }
    loops_[place] = loop;
  }

  void merge() {
    int last = 0;
    for (int i = 1; i < depth_; ++i) {
      if (loops_[i].continues(loops_[last])) {
        loops_[last].extent *= loops_[i].extent;
      } else {
        loops_[++last] = loops_[i];
      }
    }
    depth_ = last + 1;
    if (depth_ == 1) loops_[1] = {};
  }

  template <class Copy>
  void run_loop(int level, std::byte* to, const std::byte* from, const Copy& copy) const {
    const Loop loop = loops_[level];
    for (int64_t i = 0; i < loop.extent; ++i) {
      if (level == 1) {
        copy(to + i * loop.to_stride, from + i * loop.from_stride, loops_[0].extent);
      } else {
        run_loop(level - 1, to + i * loop.to_stride, from + i * loop.from_stride, copy);
      }
    }
  }

  /// Innermost first. The first is the run itself.
  std::array<Loop, Shape::max_rank + 1> loops_{};
  int depth_ = 1;
  bool empty_ = false;
};

/// Copies dense tensors of one size. Returns false unless exactly one of them has transfers.
bool transfer(TensorHandle& from, TensorHandle& to, Profiler* profiler) {
  Transfers* const source = from.transfers();
  Transfers* const destination = to.transfers();
  if ((source == nullptr) == (destination == nullptr)) return false;
  const ScopedMap host(source != nullptr ? to : from, profiler);
  const std::span bytes(host.data(), from.info().bytes());
  source != nullptr ? source->download(bytes) : destination->upload(bytes);
  return true;
}

void check_size(size_t bytes, const TensorInfo& info) {
  check_argument(bytes == info.bytes(), "{} takes {} bytes, but the buffer has {}", info,
                 info.bytes(), bytes);
}

}  // namespace

void copy_tensor(TensorHandle& from, TensorHandle& to, const CopyFunction& copy,
                 Profiler* profiler) {
  check_argument(to.writable(), "can't copy into the read-only handle of {}", to.info());
  check_argument(copy || from.info().type == to.info().type,
                 "copying {} to {} needs a copy function that converts", from.info(), to.info());
  const LoopNest nest(from, to);
  if (nest.empty()) return;
  const bool is_whole =
      nest.run_length() == from.shape().elements() && nest.run_length() == to.shape().elements();
  if (!copy && is_whole && transfer(from, to, profiler)) return;

  const ScopedMap source(from, profiler);
  const ScopedMap destination(to, profiler);
  if (copy) {
    nest.run(destination.data(), source.data(), copy);
    return;
  }
  const size_t element = size_of(from.info().type);
  nest.run(destination.data(), source.data(),
           [element](std::byte* target, const std::byte* origin, size_t count) {
             std::memcpy(target, origin, count * element);
           });
}

void copy_in(std::span<const std::byte> from, TensorHandle& to) {
  check_size(from.size(), to.info());
  PassthroughTensorHandle source(to.info());
  source.wrap(from.data());
  copy_tensor(source, to);
}

void copy_out(TensorHandle& from, std::span<std::byte> to) {
  check_size(to.size(), from.info());
  PassthroughTensorHandle destination(from.info());
  destination.wrap(to.data());
  copy_tensor(from, destination);
}

void allocate_and_copy(std::span<const std::byte> from, TensorHandle& to) {
  check_size(from.size(), to.info());
  to.allocate();
  copy_in(from, to);
}

WorkloadTraits CopyWorkload::traits() const {
  return {.kernel = "copy"};
}

void CopyWorkload::run(const Operands& operands) const {
  check_argument(operands.inputs.size() == operands.outputs.size(),
                 "a copy needs as many outputs as inputs, not {} for {}", operands.outputs.size(),
                 operands.inputs.size());
  for (size_t i = 0; i < operands.inputs.size(); ++i) {
    copy_tensor(*operands.inputs[i], *operands.outputs[i], {}, operands.profiler);
  }
}

}  // namespace ulna
