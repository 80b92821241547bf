#include "runtime/working_memory.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/tensor_info.hpp"
#include "os/pages.hpp"

namespace ulna {
namespace {

/// The tensors whose memory a step needs, with `none` for constants that its workload keeps.
std::span<const int> tensors_used_by(const Step& step, const Schedule& schedule) {
  const int count = step.input_count + step.output_count + (step.has_scratch ? 1 : 0);
  const auto operands = std::span(schedule.operands).subspan(step.first_operand, count);
  return step.kind == Step::Kind::empty ? operands.subspan(step.input_count) : operands;
}

Shape strides_of(const PlannedTensor& tensor, const Shape& shape) {
  Shape strides = dense_byte_strides({tensor.info->type, shape});
  if (tensor.row_stride == 0) return strides;
  int64_t stride = tensor.row_stride;
  for (int axis = strides.rank() - 2; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

}  // namespace

// ---- Once ----

WorkingMemory::WorkingMemory(const Schedule& schedule, FormulaValues values,
                             std::span<const size_t> capacities)
    : schedule_(schedule),
      values_(values),
      capacities_(capacities),
      handles_(schedule.tensors.size()) {
  for (const MemoryManager& manager : schedule.runtime.memories()) {
    groups_.push_back(std::make_unique<Group>(manager));
  }
  owned_.reserve(handles_.size());
  walk_steps();
  for (const auto& group : groups_) group->plan();

  const auto port_of = [&](int tensor) {
    auto& handle = static_cast<PassthroughTensorHandle&>(find_or_make(tensor));
    return Port{&handle, handle.info().bytes()};
  };
  for (const int input : schedule.inputs) inputs_.push_back(port_of(input));
  for (const int output : schedule.outputs) outputs_.push_back(port_of(output));
  output_ranges_.reserve(outputs_.size());
  for (int tensor = 0; tensor < std::ssize(handles_); ++tensor) {
    if (handles_[tensor] && schedule.moving_shape(tensor)) moving_tensors_.push_back(tensor);
  }
}

WorkingMemory::~WorkingMemory() {
  while (!owned_.empty()) owned_.pop_back();
}

/// This is where lifetimes come from. The first step to use any part of a tensor makes its handle
/// and calls `manage`, and the last calls `allocate`. A step begins lifetimes before it ends any,
/// so that its results never lie over its inputs.
void WorkingMemory::walk_steps() {
  const std::vector<PlannedTensor>& tensors = schedule_.tensors;
  std::vector<int> uses_left(tensors.size());
  for (const Step& step : schedule_.steps) {
    for (const int tensor : tensors_used_by(step, schedule_)) {
      if (tensor != none) ++uses_left[tensors[tensor].backing];
    }
  }

  for (int time = 0; time < std::ssize(schedule_.steps); ++time) {
    for (const auto& group : groups_) group->advance_to(time);
    const std::span<const int> used = tensors_used_by(schedule_.steps[time], schedule_);
    for (const int tensor : used) {
      if (tensor != none) find_or_make(tensor);
    }
    for (const int tensor : used) {
      if (tensor == none) continue;
      const int backing = tensors[tensor].backing;
      if (--uses_left[backing] == 0 && tensors[backing].home == Home::arena) {
        handles_[backing]->allocate();
      }
    }
  }
}

TensorHandle& WorkingMemory::find_or_make(int index) {
  const PlannedTensor& tensor = schedule_.tensors[index];
  TensorHandle*& handle = handles_[index];
  if (!handle) handle = tensor.owner == index ? &make_owner(index) : &make_alias(index);
  return *handle;
}

TensorHandle& WorkingMemory::make_owner(int index) {
  const PlannedTensor& tensor = schedule_.tensors[index];
  if (tensor.home == Home::constant) return *schedule_.constants[tensor.port];
  if (tensor.home == Home::input || tensor.home == Home::output) {
    return *owned_.emplace_back(std::make_unique<PassthroughTensorHandle>(info_of(index)));
  }
  const Runtime& runtime = schedule_.runtime;
  TensorHandle& handle = *owned_.emplace_back(runtime.make_handle(tensor.factory, info_of(index)));
  if (tensor.home != Home::arena) return *imports_.emplace_back(&handle);

  Group& group = *groups_[runtime.factories()[tensor.factory].memory];
  if (capacities_.empty() || capacities_[index] == 0) {
    handle.manage(group);
  } else {
    // The group takes the size that a handle has when it is managed.
    auto& host_handle = static_cast<HostTensorHandle&>(handle);
    const auto element = static_cast<int64_t>(size_of(tensor.info->type));
    const Shape shape = handle.shape();
    host_handle.resize({ceil_div(static_cast<int64_t>(capacities_[index]), element)}, {element});
    handle.manage(group);
    host_handle.resize(shape, strides_of(tensor, shape));
  }
  group.tensors.push_back(index);
  if (tensor.factory == host) in_host_arena_ = &handle;
  return handle;
}

TensorInfo WorkingMemory::info_of(int tensor) const {
  const TensorInfo& info = *schedule_.tensors[tensor].info;
  const Extents* moving = schedule_.moving_shape(tensor);
  return moving ? with_shape(info, moving->at(values_)) : info;
}

TensorHandle& WorkingMemory::make_alias(int index) {
  const PlannedTensor& tensor = schedule_.tensors[index];
  TensorHandle& owner = find_or_make(tensor.owner);
  const bool moves = schedule_.moving_shape(index) || schedule_.moving_shape(tensor.owner);
  if (!moves && *tensor.info == *schedule_.tensors[tensor.owner].info) return owner;
  const TensorHandleFactory& factory = *schedule_.runtime.factories()[tensor.factory].factory;
  const TensorInfo info = info_of(index);
  auto part = factory.make_sub_tensor(owner, info, tensor.offset, strides_of(tensor, info.shape));
  if (!part) fail(ErrorKind::backend, "handle factory {} made no sub-tensor", quote(factory.id()));
  return *owned_.emplace_back(std::move(part));
}

const Workload* WorkingMemory::add_loan(TensorHandle& borrower, TensorHandle& output) {
  return loans_.emplace_back(std::make_unique<Loan>(borrower, output)).get();
}

const Workload* WorkingMemory::copy_for(int port_tensor) {
  const PlannedTensor& tensor = schedule_.tensors[port_tensor];
  const bool is_input = tensor.home == Home::input;
  PortCopy& copy = (is_input ? inputs_ : outputs_)[tensor.port].copy;
  copy.is_input = is_input;
  return &copy;
}

size_t WorkingMemory::arena_bytes() const {
  uint64_t total = 0;
  for (const auto& group : groups_) total += group->plan().total_bytes();
  return to_size(total);
}

// ---- Each set of extents ----

void WorkingMemory::resize(FormulaValues values) {
  for (const int tensor : moving_tensors_) {
    const Shape shape = schedule_.moving_shape(tensor)->at(values);
    auto& handle = static_cast<HostTensorHandle&>(*handles_[tensor]);
    if (shape != handle.shape()) handle.resize(shape, strides_of(schedule_.tensors[tensor], shape));
  }
  for (auto* ports : {&inputs_, &outputs_}) {
    for (Port& port : *ports) port.bytes = port.handle->info().bytes();
  }
}

// ---- Each run ----

void WorkingMemory::acquire(const Context& context, std::span<const Tensor> inputs,
                            std::span<const Tensor> outputs, const GlPorts& gl) {
  check_argument(inputs.size() == inputs_.size() && outputs.size() == outputs_.size(),
                 "the plan has {} inputs and {} outputs, but got {} and {}", inputs_.size(),
                 outputs_.size(), inputs.size(), outputs.size());
  for (size_t i = 0; i < inputs.size(); ++i)
    inputs_[i].copy.object = gl.inputs.empty() ? nullptr : gl.inputs[i];
  for (size_t i = 0; i < outputs.size(); ++i)
    outputs_[i].copy.object = gl.outputs.empty() ? nullptr : gl.outputs[i];
  wrap_outputs(outputs);
  wrap_inputs(context, inputs, outputs);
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

void WorkingMemory::wrap_outputs(std::span<const Tensor> outputs) {
  output_ranges_.clear();
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs_[i].copy.object != nullptr) continue;
    const std::span<std::byte> bytes = outputs[i].mutable_bytes();
    check_argument(bytes.size() == outputs_[i].bytes, "output {} takes {} bytes, but got {}", i,
                   outputs_[i].bytes, bytes.size());
    outputs_[i].handle->wrap(bytes.data());
    const auto begin = reinterpret_cast<uintptr_t>(bytes.data());
    if (!bytes.empty()) output_ranges_.push_back({begin, begin + bytes.size()});
  }
  std::ranges::sort(output_ranges_, {}, &AddressRange::begin);
  for (size_t i = 1; i < output_ranges_.size(); ++i) {
    check_argument(output_ranges_[i - 1].end <= output_ranges_[i].begin,
                   "two outputs share memory; give each a buffer of its own");
  }
}

void WorkingMemory::wrap_inputs(const Context& context, std::span<const Tensor> inputs,
                                std::span<const Tensor> outputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    Port& port = inputs_[i];
    if (port.copy.object != nullptr) continue;
    const std::span<const std::byte> bytes = inputs[i].bytes();
    check_argument(bytes.size() == port.bytes, "input {} takes {} bytes, but got {}", i, port.bytes,
                   bytes.size());
    const std::byte* data = bytes.data();
    const auto begin = reinterpret_cast<uintptr_t>(data);
    const auto output = std::ranges::upper_bound(output_ranges_, begin, {}, &AddressRange::end);
    const int updated = schedule_.updated_outputs[i];
    const bool in_place = updated != none && outputs[updated].bytes().data() == data &&
                          outputs[updated].shape() == inputs[i].shape();
    if (!in_place && output != output_ranges_.end() && output->begin < begin + bytes.size()) {
      if (!port.spare || port.spare_bytes < port.bytes) {
        context.require_room(port.bytes);
        port.spare = allocate_bytes(port.bytes);
        port.spare_bytes = port.bytes;
      }
      std::ranges::copy(bytes, port.spare.get());
      data = port.spare.get();
    }
    port.handle->wrap(data);
  }
}

void WorkingMemory::release() {
  try {
    for (TensorHandle* handle : imports_) handle->unimport();
  } catch (...) {
    for (const auto& group : groups_) group->release();
    throw;
  }
  for (const auto& group : groups_) group->release();
}

}  // namespace ulna
