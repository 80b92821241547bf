#include "runtime/execution.hpp"

#include "base/fail.hpp"
#include "runtime/report.hpp"

namespace ulna {

Execution::Execution(const Schedule& schedule) : schedule_(schedule), memory_(schedule) {
  for (const BackendEntry& entry : schedule.runtime.backends()) {
    streams_.push_back(entry.backend->make_stream());
  }
  operands_.reserve(schedule.operands.size());
  for (const int tensor : schedule.operands) operands_.push_back(memory_.handle(tensor));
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
    if (step.kind == Step::Kind::hand_back) workload = memory_.add_loan(*own[0], *own[1]);
    wait_unless_on(operands.stream);
    steps_.push_back({workload, operands, index});
  }
  wait_unless_on(nullptr);
}

void Execution::launch(const Context& context, std::span<const Tensor> inputs,
                       std::span<const Tensor> outputs, Profiler* profiler) {
  try {
    memory_.acquire(context, inputs, outputs);
    launch_steps(context, profiler);
  } catch (...) {
    drain_streams();
    memory_.release();
    throw;
  }
  memory_.release();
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
    const int first_step = profiler->step();
    for (; bound != end; ++bound) {
      profiler->set_step(first_step + bound->step);
      bound->operands.context = context;
      launch_profiled(*bound, *profiler);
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

void Execution::launch_profiled(const BoundStep& bound, Profiler& profiler) const {
  Operands operands = bound.operands;
  operands.profiler = &profiler;
  const double start = profiler.now();
  bound.workload->run(operands);
  const double end = profiler.now();

  ProfileEvent event = bound.workload == &wait_
                           ? ProfileEvent{.kind = ProfileEvent::Kind::buffer_sync, .name = "wait"}
                           : describe_event(bound.step, schedule_);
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
