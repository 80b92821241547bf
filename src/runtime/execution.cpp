#include "runtime/execution.hpp"

#include <algorithm>
#include <numeric>

#include <ulna/backend/context.hpp>
#include <ulna/backend/copy.hpp>
#include <ulna/backend/host_handle.hpp>

#include "base/fail.hpp"
#include "base/tensor_info.hpp"
#include "os/pages.hpp"
#include "runtime/report.hpp"
#include "runtime/view_access.hpp"

namespace ulna {
namespace {

using Home = PlannedTensor::Home;

class Wait final : public Workload {
 public:
  void run(const Operands& operands) const override { operands.stream->wait(operands.profiler); }
};

const Workload* wait_workload() {
  // Never destroyed, because sessions in static storage may outlive it.
  static const Wait* const wait = new Wait;
  return wait;
}

Shape strides_of(const PlannedTensor& tensor) {
  Shape strides = dense_byte_strides(*tensor.info);
  if (tensor.row_stride == 0) return strides;
  int64_t stride = tensor.row_stride;
  for (int axis = strides.rank() - 2; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= tensor.info->shape[axis];
  }
  return strides;
}

}  // namespace

/// Lends one of the caller's outputs to the back end that computes it. As a workload, it makes up
/// for a loan that was refused.
class Execution::Loan final : public Workload {
 public:
  Loan(TensorHandle& borrower, TensorHandle& output) : borrower_(borrower), output_(output) {}

  void begin(const Context& context) {
    const std::optional<ExternalMemory> memory = output_.export_as(MemorySource::host);
    accepted_ = memory && borrower_.import(*memory);
    if (accepted_) return;
    context.require_room(borrower_.storage_bytes());
    borrower_.allocate();
  }

  void run(const Operands& operands) const override {
    if (!accepted_) copy_tensor(borrower_, output_, {}, operands.profiler);
  }

 private:
  TensorHandle& borrower_;
  TensorHandle& output_;
  bool accepted_ = false;
};

// ---- Once ----

Execution::Execution(const Runtime& runtime, const Partition& partition, const Schedule& schedule)
    : runtime_(runtime),
      partition_(partition),
      schedule_(schedule),
      handles_(schedule.tensors.size()),
      inputs_(schedule.inputs.size()),
      outputs_(schedule.outputs.size()) {
  output_extents_.reserve(outputs_.size());
  owned_.reserve(handles_.size());
  for (int tensor = 0; tensor < std::ssize(handles_); ++tensor) {
    if (schedule.tensors[tensor].owner == tensor) make_owner(tensor);
  }
  for (int tensor = 0; tensor < std::ssize(handles_); ++tensor) {
    if (schedule.tensors[tensor].owner != tensor) make_alias(tensor);
  }
  manage_lifetimes();
  for (const BackendEntry& entry : runtime.backends()) {
    streams_.push_back(entry.backend->make_stream());
  }
  bind_steps();
}

Execution::~Execution() {
  while (!owned_.empty()) owned_.pop_back();
}

void Execution::make_owner(int index) {
  const PlannedTensor& tensor = schedule_.tensors[index];
  switch (tensor.home) {
    case Home::unused: return;
    case Home::constant: handles_[index] = schedule_.constants[tensor.port].get(); return;
    case Home::input:
    case Home::output: {
      auto handle = std::make_unique<PassthroughTensorHandle>(*tensor.info);
      Port& port = (tensor.home == Home::input ? inputs_ : outputs_)[tensor.port];
      port = {handle.get(), tensor.info->bytes()};
      owned_.push_back(std::move(handle));
      break;
    }
    case Home::import:
    case Home::loan:
      owned_.push_back(runtime_.make_handle(tensor.factory, *tensor.info));
      imports_.push_back(owned_.back().get());
      break;
    case Home::arena:
      owned_.push_back(runtime_.make_handle(tensor.factory, *tensor.info));
      managed_.push_back(index);
      if (tensor.factory == host) in_host_arena_ = owned_.back().get();
      break;
  }
  handles_[index] = owned_.back().get();
}

void Execution::make_alias(int index) {
  const PlannedTensor& tensor = schedule_.tensors[index];
  TensorHandle& owner = *handles_[tensor.owner];
  if (*tensor.info == *schedule_.tensors[tensor.owner].info) {
    handles_[index] = &owner;
    return;
  }
  const TensorHandleFactory& factory = *runtime_.factories()[tensor.factory].factory;
  owned_.push_back(factory.make_sub_tensor(owner, *tensor.info, tensor.offset, strides_of(tensor)));
  handles_[index] = owned_.back().get();
  if (!handles_[index]) {
    fail(ErrorKind::backend, "handle factory {} made no sub-tensor", quote(factory.id()));
  }
}

void Execution::manage_lifetimes() {
  for (const MemoryManager& memory : runtime_.memories()) {
    groups_.push_back(std::make_unique<MemoryGroup>(memory));
  }
  const auto first = [&](int tensor) { return schedule_.tensors[tensor].first; };
  const auto last = [&](int tensor) { return schedule_.tensors[tensor].last; };
  std::vector<int> by_last = managed_;
  std::ranges::stable_sort(managed_, {}, first);
  std::ranges::stable_sort(by_last, {}, last);

  auto ending = by_last.begin();
  for (const int tensor : managed_) {
    for (; last(*ending) < first(tensor); ++ending) handles_[*ending]->allocate();
    handles_[tensor]->manage(
        *groups_[runtime_.factories()[schedule_.tensors[tensor].factory].memory]);
  }
  for (; ending != by_last.end(); ++ending) handles_[*ending]->allocate();
  for (const auto& group : groups_) group->plan();
}

void Execution::bind_steps() {
  const auto handle_of = [&](int tensor) { return tensor == none ? nullptr : handles_[tensor]; };
  operands_.resize(schedule_.operands.size());
  std::ranges::transform(schedule_.operands, operands_.begin(), handle_of);
  instructions_.reserve(schedule_.steps.size());

  const auto wait_unless_on = [&](const Stream* next) {
    if (instructions_.empty()) return;
    const Instruction& previous = instructions_.back();
    Stream* const queued = previous.operands.stream;
    if (queued && queued != next) {
      instructions_.push_back({wait_workload(), {.stream = queued}, previous.step});
    }
  };
  for (int index = 0; index < std::ssize(schedule_.steps); ++index) {
    const Step& step = schedule_.steps[index];
    if (!step.runs()) continue;
    const std::span<TensorHandle* const> own = std::span(operands_).subspan(step.first_operand);
    const Operands operands{.inputs = own.first(step.input_count),
                            .outputs = own.subspan(step.input_count, step.output_count),
                            .scratch = handle_of(step.scratch),
                            .stream = step.is_transfer() ? nullptr : streams_[step.backend].get()};
    const Workload* workload = step.workload.get();
    if (step.kind == Step::Kind::hand_back) {
      workload = loans_.emplace_back(std::make_unique<Loan>(*own[0], *own[1])).get();
    }
    wait_unless_on(operands.stream);
    instructions_.push_back({workload, operands, index});
  }
  wait_unless_on(nullptr);
}

std::vector<Execution::Block> Execution::blocks() {
  std::vector<Block> blocks;
  for (int memory = 0; memory < std::ssize(groups_); ++memory) {
    std::vector<size_t> starts = groups_[memory]->plan().buffers;
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), size_t{0});
    auto mapping = groups_[memory]->mappings().begin();
    for (const int tensor : managed_) {
      if (runtime_.factories()[schedule_.tensors[tensor].factory].memory != memory) continue;
      const auto& [handle, placement, bytes] = *mapping++;
      if (bytes > 0) {
        blocks.push_back({tensor, memory, starts[placement.buffer] + placement.offset, bytes});
      }
    }
  }
  return blocks;
}

size_t Execution::arena_bytes() {
  size_t total = 0;
  for (const auto& group : groups_) total += group->plan().total_bytes();
  return total;
}

// ---- Each run ----

void Execution::launch(const Context& context, std::span<const Tensor> inputs,
                       std::span<const Tensor> outputs, Profiler* profiler) {
  check_argument(inputs.size() == inputs_.size() && outputs.size() == outputs_.size(),
                 "the plan has {} inputs and {} outputs, but got {} and {}", inputs_.size(),
                 outputs_.size(), inputs.size(), outputs.size());
  bind_outputs(outputs);
  bind_inputs(context, inputs);
  try {
    acquire(context);
    launch_steps(context, profiler);
  } catch (...) {
    drain_streams();
    release();
    throw;
  }
  release();
}

void Execution::bind_outputs(std::span<const Tensor> outputs) {
  output_extents_.clear();
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::span<std::byte> bytes = outputs[i].mutable_bytes();
    check_argument(bytes.size() == outputs_[i].bytes, "output {} takes {} bytes, but got {}", i,
                   outputs_[i].bytes, bytes.size());
    outputs_[i].handle->wrap(bytes.data());
    const auto begin = reinterpret_cast<uintptr_t>(bytes.data());
    if (!bytes.empty()) output_extents_.push_back({begin, begin + bytes.size()});
  }
  std::ranges::sort(output_extents_, {}, &Extent::begin);
  for (size_t i = 1; i < output_extents_.size(); ++i) {
    check_argument(output_extents_[i - 1].end <= output_extents_[i].begin,
                   "two outputs share memory; give each a buffer of its own");
  }
}

void Execution::bind_inputs(const Context& context, std::span<const Tensor> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    Port& port = inputs_[i];
    const std::span<const std::byte> bytes = inputs[i].bytes();
    check_argument(bytes.size() == port.bytes, "input {} takes {} bytes, but got {}", i, port.bytes,
                   bytes.size());
    const std::byte* data = bytes.data();
    const auto begin = reinterpret_cast<uintptr_t>(data);
    const auto output = std::ranges::upper_bound(output_extents_, begin, {}, &Extent::end);
    if (output != output_extents_.end() && output->begin < begin + bytes.size()) {
      if (!port.spare) {
        context.require_room(port.bytes);
        port.spare = allocate_bytes(port.bytes);
      }
      std::ranges::copy(bytes, port.spare.get());
      data = port.spare.get();
    }
    port.handle->wrap(data);
  }
}

void Execution::acquire(const Context& context) {
  try {
    for (const auto& group : groups_) group->acquire(context);
    for (const auto& loan : loans_) loan->begin(context);
  } catch (...) {
    rethrow_as_error("getting memory for the run");
  }
  // Kernels rely on this, and would crash without it.
  const std::byte* const block = in_host_arena_ ? host_address(in_host_arena_) : nullptr;
  check_argument(reinterpret_cast<uintptr_t>(block) % buffer_alignment == 0,
                 "the allocator must give memory that is aligned to {} bytes, as it is asked to",
                 buffer_alignment);
}

void Execution::launch_steps(const Context& context, Profiler* profiler) {
  Instruction* instruction = instructions_.data();
  const Instruction* const end = instruction + instructions_.size();
  try {
    if (!profiler) {
      for (; instruction != end; ++instruction) {
        instruction->operands.context = context;
        instruction->workload->run(instruction->operands);
        // Afterwards, because a step that is cancelled may stop short.
        context.check_cancelled();
      }
      return;
    }
    const int first_step = profiler->step();
    for (; instruction != end; ++instruction) {
      profiler->set_step(first_step + instruction->step);
      instruction->operands.context = context;
      launch_profiled(*instruction, *profiler);
      context.check_cancelled();
    }
    profiler->set_step(first_step + static_cast<int>(schedule_.steps.size()));
  } catch (...) {
    const Step& step = schedule_.steps[instruction->step];
    if (step.backend == runtime_.caller()) throw;
    const std::string place = place_of(step, partition_.graph, runtime_);
    // What a custom operator throws is the user's own, and passes unchanged.
    if (!step.is_transfer() && partition_.graph.nodes[step.node].as<op::Custom>())
      rethrow_at(place);
    rethrow_as_error(place);
  }
}

void Execution::launch_profiled(const Instruction& instruction, Profiler& profiler) const {
  Operands operands = instruction.operands;
  operands.profiler = &profiler;
  const double start = profiler.now();
  instruction.workload->run(operands);
  const double end = profiler.now();

  ProfileEvent event = instruction.workload == wait_workload()
                           ? ProfileEvent{.kind = ProfileEvent::Kind::buffer_sync, .name = "wait"}
                           : describe_event(instruction.step, runtime_, partition_, schedule_);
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

void Execution::release() {
  try {
    for (TensorHandle* handle : imports_) handle->unimport();
  } catch (...) {
    for (const auto& group : groups_) group->release();
    throw;
  }
  for (const auto& group : groups_) group->release();
}

}  // namespace ulna
