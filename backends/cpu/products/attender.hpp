#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/workload.hpp"
#include "base/function_ref.hpp"

namespace ulna::cpu {

/// Groups of queries, each of which attends to the keys and values of one head.
struct AttentionWork {
  int64_t groups;
  /// The queries of each group. Neighbours should see much the same keys.
  int64_t rows;
  /// They see no key outside this.
  int64_t first_key;
  int64_t end_key;
  FunctionRef<kernels::AttentionHead(int64_t group)> head;
  /// Describes `count` rows from `first` on. `room` has space for their queries, in case those must
  /// be computed.
  FunctionRef<void(int64_t group, int64_t first, int count, kernels::AttentionRow* rows,
                   float* room)>
      describe;
  /// As in `op::Attention`.
  bool zero_undefined_rows = false;
  bool zero_masked_rows = false;
};

/// Chooses the kernels for attention, and shares it between threads. Where the work is cut depends
/// only on its size, so results don't depend on the number of threads.
class Attender {
 public:
  Attender(const Target& target, int64_t depth, int64_t value_depth);

  /// The same for any number of queries and keys.
  uint64_t scratch_bytes() const;
  void run(const Context& context, const AttentionWork& work, std::byte* scratch) const;

 private:
  class Run;

  Target target_;
  int64_t depth_;
  int64_t value_depth_;
  /// Each thread's scratch memory has the kernels' own, and then room for queries.
  uint64_t kernel_bytes_;
  uint64_t share_bytes_;
  /// After those come the results of segments.
  uint64_t segment_bytes_;
};

}  // namespace ulna::cpu
