#include "runtime/plan.hpp"

#include <atomic>
#include <utility>

#include <ulna/backend/context.hpp>

#include "runtime/execution.hpp"
#include "runtime/report.hpp"

namespace ulna {
namespace {

/// Lends out executions, and makes another when all are in use. It takes no lock, so that threads
/// don't queue for it and a child of `fork` doesn't find one held.
class Executions {
 public:
  struct Entry {
    Execution execution;
    std::atomic<bool> busy = true;
    Entry* next = nullptr;
  };
  struct GiveBack {
    void operator()(Entry* entry) const { entry->busy.store(false, std::memory_order_release); }
  };
  using Lease = std::unique_ptr<Entry, GiveBack>;

  Executions(const Runtime& runtime, const Partition& partition, const Schedule& schedule)
      : runtime_(runtime), partition_(partition), schedule_(schedule) {
    add();
  }
  Executions(const Executions&) = delete;
  Executions& operator=(const Executions&) = delete;
  ~Executions() {
    for (Entry* entry = newest_; entry;) delete std::exchange(entry, entry->next);
  }

  Lease lease() {
    for (Entry* entry = newest_; entry; entry = entry->next) {
      if (!entry->busy.load(std::memory_order_relaxed) &&
          !entry->busy.exchange(true, std::memory_order_acquire)) {
        return Lease(entry);
      }
    }
    return add();
  }

  /// All have the same memory plan.
  Execution& any() { return newest_.load()->execution; }

 private:
  Lease add() {
    Lease entry;
    try {
      entry.reset(new Entry{{runtime_, partition_, schedule_}});
    } catch (...) {
      rethrow_as_error("making tensor handles and streams");
    }
    entry->next = newest_;
    while (!newest_.compare_exchange_weak(entry->next, entry.get())) {
    }
    return entry;
  }

  const Runtime& runtime_;
  const Partition& partition_;
  const Schedule& schedule_;
  std::atomic<Entry*> newest_ = nullptr;
};

/// Calls `tell` with the contexts of the first `count` back ends.
template <class Tell>
void tell_contexts(const Runtime& runtime, size_t count, Tell tell) {
  for (const BackendEntry& entry : std::span(runtime.backends()).first(count)) {
    if (entry.context) tell(*entry.context);
  }
}

void announce_load(const BackendEntry& entry, uint64_t plan) {
  try {
    if (entry.context) entry.context->before_load(plan);
  } catch (...) {
    rethrow_as_error("back end " + entry.id);
  }
}

/// Making a workload may take time and memory that grow with its tensors.
Partition within_limit(const Context& context, Partition partition) {
  const Graph& graph = partition.graph;
  for (const ValueId id : graph.inputs) context.require_within_limit(graph.info(id).bytes());
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) context.require_within_limit(graph.info(id).bytes());
  }
  return partition;
}

uint64_t next_plan_id() {
  static std::atomic<uint64_t> count = 0;
  return ++count;
}

}  // namespace

struct Plan::State {
  State(const Context& context, const Runtime& runtime, Graph graph)
      : partitioned(within_limit(context, partition(context, std::move(graph), runtime))),
        schedule(make_schedule(context, partitioned, runtime)),
        executions(runtime, partitioned, schedule) {}

  const Partition partitioned;
  const Schedule schedule;
  Executions executions;
};

Plan::Plan(const Context& context, std::shared_ptr<const Runtime> runtime, Graph graph)
    : runtime_(std::move(runtime)), id_(next_plan_id()) {
  size_t told = 0;
  const auto end_load = [&] {
    tell_contexts(*runtime_, told,
                  [&](BackendContext& backend) { backend.after_load(id_, state_ != nullptr); });
  };
  try {
    for (const BackendEntry& entry : runtime_->backends()) {
      ++told;
      announce_load(entry, id_);
    }
    auto state = std::make_unique<State>(context, *runtime_, std::move(graph));
    arena_bytes_ = state->executions.any().arena_bytes();
    context.require_within_limit(arena_bytes_);
    state_ = std::move(state);
  } catch (...) {
    end_load();
    throw;
  }
  end_load();
}

Plan::~Plan() {
  const size_t all = runtime_->backends().size();
  tell_contexts(*runtime_, all, [&](BackendContext& backend) { backend.before_unload(id_); });
  state_.reset();
  tell_contexts(*runtime_, all, [&](BackendContext& backend) { backend.after_unload(id_); });
}

void Plan::execute(const Context& context, std::span<const Tensor> inputs,
                   std::span<const Tensor> outputs, Profiler* profiler) const {
  state_->executions.lease()->execution.launch(context, inputs, outputs, profiler);
}

const Graph& Plan::graph() const {
  return state_->partitioned.graph;
}

PlanReport Plan::report() const {
  return make_report(*runtime_, state_->partitioned, state_->schedule, state_->executions.any());
}

}  // namespace ulna
