#include "runtime/execution.hpp"

#include <algorithm>
#include <chrono>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "os/thread_pool.hpp"
#include "runtime/report.hpp"

namespace ulna {

Execution::Execution(const Schedule& schedule)
    : schedule_(schedule),
      values_(schedule.samples),
      moving_steps_(schedule),
      capacities_(schedule) {
  for (const BackendEntry& entry : schedule.runtime.backends()) {
    streams_.push_back(entry.backend->make_stream());
  }
  operands_.resize(schedule.operands.size());
  adopt(std::make_unique<WorkingMemory>(schedule));
}

void Execution::adopt(std::unique_ptr<WorkingMemory> memory) {
  memory_ = std::move(memory);
  std::ranges::transform(schedule_.operands, operands_.begin(),
                         [&](int tensor) { return memory_->handle(tensor); });
  steps_.clear();
  bind_steps();
}

void Execution::bind_steps() {
  // Work that is queued on one stream must finish before anything else begins.
  const auto wait_unless_on = [&](const Stream* next) {
    Stream* const queued = steps_.empty() ? nullptr : steps_.back().operands.stream;
    if (queued && queued != next)
      steps_.push_back({&wait_, {.stream = queued}, steps_.back().step});
  };
  steps_.reserve(schedule_.steps.size());
  for (int index = 0; index < std::ssize(schedule_.steps); ++index) {
    const Step& step = schedule_.steps[index];
    if (!step.runs()) continue;
    const std::span<TensorHandle* const> own = std::span(operands_).subspan(step.first_operand);
    const Operands operands{
        .inputs = own.first(step.input_count),
        .outputs = own.subspan(step.input_count, step.output_count),
        .scratch = step.has_scratch ? own[step.input_count + step.output_count] : nullptr,
        .stream = step.is_transfer() ? nullptr : streams_[step.backend].get()};
    const Workload* workload = step.workload.get();
    if (step.kind == Step::Kind::hand_back) workload = memory_->add_loan(*own[0], *own[1]);
    if (const int port = schedule_.port_copied_by_gl(step); port != none)
      workload = memory_->copy_for(port);
    wait_unless_on(operands.stream);
    steps_.push_back({workload, operands, index});
  }
  wait_unless_on(nullptr);
}

void Execution::move_to(const Context& context, FormulaValues values) {
  values_.clear();
  may_use_threads_ = true;
  trials_ = {};
  capacities_.measure_tensors(context, values);
  const std::span<const MovingSteps::Remade> remade = moving_steps_.workloads_at(context, values);
  const std::vector<int>& indices = moving_steps_.steps();
  for (size_t i = 0; i < remade.size(); ++i)
    capacities_.need(schedule_.scratch_of(schedule_.steps[indices[i]]),
                     to_size(remade[i].scratch_bytes));

  capacities_.suit_needs() ? memory_->resize(values) : plan_memory_again(context, values);
  auto bound = steps_.begin();
  for (size_t i = 0; i < remade.size(); ++i) {
    bound = std::ranges::find(bound, steps_.end(), indices[i], &BoundStep::step);
    bound->workload = remade[i].workload.get();
  }
  values_.assign(values.begin(), values.end());
}

void Execution::plan_memory_again(const Context& context, FormulaValues values) {
  auto memory = std::make_unique<WorkingMemory>(schedule_, values, capacities_.grow());
  // Room to grow is not worth failing for.
  if (memory->arena_bytes() > context.room_left())
    memory = std::make_unique<WorkingMemory>(schedule_, values, capacities_.fit());
  context.require_within_limit(memory->arena_bytes());
  adopt(std::move(memory));
}

void Execution::launch(const Context& context, std::span<const Tensor> inputs,
                       std::span<const Tensor> outputs, Profiler* profiler, FormulaValues values,
                       const GlPorts& gl) {
  try {
    if (!std::ranges::equal(values, values_)) {
      const double start = profiler ? profiler->now() : 0;
      move_to(context, values);
      if (profiler) profiler->add_since(start, ProfileEvent::Kind::resizing, "resize");
    }
    memory_->acquire(context, inputs, outputs, gl);
    if (profiler) {
      const ThreadUse use(trials_.is_better_alone());
      launch_steps(context, profiler);
    } else {
      may_use_threads_ ? launch_timed(context) : launch_steps(context, nullptr);
    }
  } catch (...) {
    // The arena may have been too large, and must not stay so for a smaller run.
    values_.clear();
    capacities_.forget();
    drain_streams();
    memory_->release();
    throw;
  }
  memory_->release();
}

void Execution::launch_timed(const Context& context) {
  using Clock = std::chrono::steady_clock;
  const ThreadUse use(trials_.goes_alone());
  const Clock::time_point start = Clock::now();
  launch_steps(context, nullptr);
  trials_.record(std::chrono::duration<double>(Clock::now() - start).count(), use.widest());
  may_use_threads_ = use.widest() > 1;
}

void Execution::launch_steps(const Context& context, Profiler* profiler) {
  BoundStep* bound = steps_.data();
  const BoundStep* const end = bound + steps_.size();
  try {
    if (!profiler) {
      for (; bound != end; ++bound) {
        bound->operands.context = context;
        bound->workload->run(bound->operands);
        // Afterwards, because a step that is cancelled may stop short.
        context.check_cancelled();
      }
      return;
    }
    const Graph& graph = values_.empty() ? schedule_.graph() : moving_steps_.graph_at(values_);
    const int first_step = profiler->step();
    for (; bound != end; ++bound) {
      profiler->set_step(first_step + bound->step);
      bound->operands.context = context;
      launch_profiled(*bound, graph, *profiler);
      context.check_cancelled();
    }
    profiler->set_step(first_step + static_cast<int>(schedule_.steps.size()));
  } catch (...) {
    const Step& step = schedule_.steps[bound->step];
    if (step.backend == schedule_.runtime.caller()) throw;
    const std::string place = schedule_.place_of(step);
    // What a custom operator throws is the user's own, and passes unchanged.
    if (!step.is_transfer() && schedule_.graph().nodes[step.node].as<op::Custom>())
      rethrow_at(place);
    rethrow_as_error(place);
  }
}

void Execution::launch_profiled(const BoundStep& bound, const Graph& graph,
                                Profiler& profiler) const {
  Operands operands = bound.operands;
  operands.profiler = &profiler;
  const double start = profiler.now();
  bound.workload->run(operands);
  const double end = profiler.now();

  ProfileEvent event = bound.workload == &wait_
                           ? ProfileEvent{.kind = ProfileEvent::Kind::buffer_sync, .name = "wait"}
                           : describe_event(bound.step, schedule_, graph);
  if (schedule_.steps[bound.step].is_remade) event.kernel = bound.workload->traits().kernel;
  event.step = profiler.step();
  event.start = start;
  event.duration = end - start;
  profiler.add(std::move(event));
}

/// Queued work may still be writing to the arena, and to the caller's buffers.
void Execution::drain_streams() noexcept {
  for (const auto& stream : streams_) {
    try {
      if (stream) stream->wait(nullptr);
    } catch (...) {  // NOLINT(bugprone-empty-catch): the first failure is the one to report.
    }
  }
}

}  // namespace ulna
