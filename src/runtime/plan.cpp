#include "runtime/plan.hpp"

#include <atomic>
#include <utility>

#include "runtime/execution.hpp"
#include "runtime/report.hpp"

namespace ulna {

/// Lends out executions, and makes another when all are in use. It takes no lock, so that threads
/// don't queue for it and a child of `fork` doesn't find one held.
class ExecutionPool {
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

  ~ExecutionPool() {
    for (Entry* entry = newest_; entry;) delete std::exchange(entry, entry->next);
  }

  Lease lease(const Schedule& schedule) {
    for (Entry* entry = newest_; entry; entry = entry->next) {
      if (!entry->busy.load(std::memory_order_relaxed) &&
          !entry->busy.exchange(true, std::memory_order_acquire)) {
        return Lease(entry);
      }
    }
    return add(schedule);
  }

 private:
  Lease add(const Schedule& schedule) {
    Lease entry;
    try {
      entry.reset(new Entry{Execution(schedule)});
    } catch (...) {
      rethrow_as_error("making tensor handles and streams");
    }
    entry->next = newest_;
    while (!newest_.compare_exchange_weak(entry->next, entry.get())) {
    }
    return entry;
  }

  std::atomic<Entry*> newest_ = nullptr;
};

namespace {

constinit std::atomic<uint64_t> plans_made = 0;

/// Making a workload may take time and memory that grow with its tensors.
void require_tensors_within_limit(const Context& context, const Graph& graph) {
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (!graph.is_constant(id)) context.require_within_limit(graph.info(id).bytes());
    }
    for (const ValueId id : node.outputs) context.require_within_limit(graph.info(id).bytes());
  }
}

}  // namespace

struct Plan::State {
  /// The whole of planning, in order.
  State(const Context& context, const Runtime& runtime, Graph graph, FormulaValues samples,
        std::vector<std::pair<ValueId, Op>> moving)
      : schedule(runtime, partition(context, std::move(graph), runtime)) {
    schedule.samples.assign(samples.begin(), samples.end());
    find_moving_operators(std::move(moving), schedule);
    require_tensors_within_limit(context, schedule.graph());
    add_steps(context, schedule);
    if (!samples.empty() && context.constant_cache() != nullptr)
      schedule.precedent = context.constant_cache()->precedent();
    share_memory(schedule);
    // Making the first execution plans the memory.
    arena_bytes = executions.lease(schedule)->execution.arena_bytes();
    context.require_within_limit(arena_bytes);
  }

  Schedule schedule;
  ExecutionPool executions;
  size_t arena_bytes;
};

Plan::Plan(const Context& context, std::shared_ptr<const Runtime> runtime, Graph graph,
           FormulaValues samples)
    : runtime_(std::move(runtime)), id_(++plans_made) {
  const std::span<const BackendEntry> backends = runtime_->backends();
  size_t told = 0;
  const auto end_load = [&] {
    for (const BackendEntry& entry : backends.first(told))
      entry.context->after_load(id_, state_ != nullptr);
  };
  try {
    for (const BackendEntry& entry : backends) {
      ++told;
      on_behalf_of(entry, [&] { entry.context->before_load(id_); });
    }
    auto moving = take_moving_operators(graph);
    state_ =
        std::make_unique<State>(context, *runtime_, std::move(graph), samples, std::move(moving));
  } catch (...) {
    end_load();
    throw;
  }
  end_load();
}

Plan::~Plan() {
  for (const BackendEntry& entry : runtime_->backends()) entry.context->before_unload(id_);
  state_.reset();
  for (const BackendEntry& entry : runtime_->backends()) entry.context->after_unload(id_);
}

void Plan::execute(const Context& context, std::span<const Tensor> inputs,
                   std::span<const Tensor> outputs, Profiler* profiler, FormulaValues values,
                   const GlPorts& gl) const {
  state_->executions.lease(state_->schedule)
      ->execution.launch(context, inputs, outputs, profiler, values, gl);
}

bool Plan::takes_gl_input(size_t port) const {
  return state_->schedule.is_only_copied_by_gl(state_->schedule.inputs[port]);
}

bool Plan::takes_gl_output(size_t port) const {
  return state_->schedule.is_only_copied_by_gl(state_->schedule.outputs[port]);
}

const Graph& Plan::graph() const {
  return state_->schedule.graph();
}

PlanReport Plan::report() const {
  return make_report(state_->schedule, WorkingMemory(state_->schedule));
}

bool Plan::falls_back() const {
  return std::ranges::any_of(state_->schedule.partition.assignments,
                             [](const Assignment& node) { return !node.refusals.empty(); });
}

size_t Plan::arena_bytes() const {
  return state_->arena_bytes;
}

}  // namespace ulna
