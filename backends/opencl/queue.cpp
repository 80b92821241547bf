#include <utility>

#include <ulna/backend/profiler.hpp>

#include "opencl/device.hpp"

namespace ulna::opencl {
namespace {

using gpu::Argument;

class ClQueue final : public gpu::Queue {
 public:
  explicit ClQueue(const ClDevice& device) : device_(device) {}

  void add(const gpu::Launch& launch, const Operands& operands) override {
    if (!busy_) begin(operands.profiler != nullptr);
    const auto& kernel = static_cast<const ClKernel&>(*launch.kernel);
    const std::scoped_lock lock(kernel.mutex);
    cl_uint index = 0;
    const auto pass = [&](const Place& place) {
      cl_mem memory = place.buffer != nullptr ? place.buffer->memory() : nullptr;
      check(kernel.entry.setArg(index++, sizeof(cl_mem), static_cast<void*>(&memory)),
            "taking a tensor");
      check(kernel.entry.setArg(index++, static_cast<cl_uint>(place.offset)), "taking a tensor");
    };
    pass({static_cast<const ClBuffer*>(launch.parameters.get())});
    for (const Argument& argument : launch.arguments) pass(resolve(argument, operands));
    const auto whole = [&](int axis) { return round_up(launch.grid[axis], kernel.local[axis]); };
    cl::Event event;
    check(queue_.enqueueNDRangeKernel(
              kernel.entry, cl::NullRange, cl::NDRange(whole(0), whole(1), whole(2)),
              cl::NDRange(kernel.local[0], kernel.local[1], 1), nullptr, timed_ ? &event : nullptr),
          "queueing a kernel");
    if (!kernel.unsaved.empty()) unsaved_.push_back(&kernel);
    if (const Profiler* profiler = operands.profiler) {
      events_.push_back({event, &kernel, profiler->step(), profiler->now()});
    }
  }

  void wait(Profiler* profiler) override {
    if (!std::exchange(busy_, false)) return;
    const std::vector<Timing> events = std::exchange(events_, {});
    const std::vector<const ClKernel*> unsaved = std::exchange(unsaved_, {});
    cl_int fault = 0;
    const cl_int status = read_back(fault);
    check(queue_.finish(), "running kernels");
    check(status, "handing back results");
    if (fault != 0) {
      fault_ = nullptr;
      gpu::fail_for_index();
    }

    for (const ClKernel* kernel : unsaved) kernel->save_binary();
    if (profiler == nullptr) return;
    for (const Timing& timing : events) profiler->add(timing.finished());
  }

 private:
  struct Timing {
    cl::Event event;
    const ClKernel* kernel;
    int step;
    double queued_at;

    ProfileEvent finished() const {
      const cl_ulong queued = event.getProfilingInfo<CL_PROFILING_COMMAND_QUEUED>();
      const cl_ulong start = event.getProfilingInfo<CL_PROFILING_COMMAND_START>();
      const cl_ulong end = event.getProfilingInfo<CL_PROFILING_COMMAND_END>();
      return {.kind = ProfileEvent::Kind::backend,
              .name = kernel->name,
              .step = step,
              .start = queued_at + 1e-9 * static_cast<double>(start - queued),
              .duration = 1e-9 * static_cast<double>(end - start)};
    }
  };

  /// Some drivers are slower when they keep times, so a queue does that only for a profile.
  void begin(bool timed) {
    const Driver& driver = device_.driver();
    if (queue_() == nullptr || timed != timed_) {
      cl_int status = CL_SUCCESS;
      queue_ = cl::CommandQueue(driver.context, driver.device,
                                timed ? CL_QUEUE_PROFILING_ENABLE : 0, &status);
      check(status, "making a queue");
    }
    timed_ = timed;
    busy_ = true;
  }

  Place resolve(const Argument& argument, const Operands& operands) {
    switch (argument.kind) {
      case Argument::Kind::none: break;
      case Argument::Kind::own: return {static_cast<const ClBuffer*>(argument.buffer.get())};
      case Argument::Kind::input: return place_of(*operands.inputs[argument.index]);
      case Argument::Kind::output: {
        const Place place = place_of(*operands.outputs[0]);
        if (place.needs_map) lent_.emplace_back(place.buffer, operands.outputs[0]->info().bytes());
        return place;
      }
      case Argument::Kind::scratch: {
        const Place place = place_of(*operands.scratch);
        return {place.buffer, place.offset + argument.index};
      }
      case Argument::Kind::fault: return {fault_flag()};
    }
    return {};
  }

  const ClBuffer* fault_flag() {
    if (!fault_) {
      auto flag = std::static_pointer_cast<ClBuffer>(device_.make_buffer(sizeof(cl_int)));
      check(queue_.enqueueFillBuffer(flag->memory, cl_int{0}, 0, sizeof(cl_int)),
            "clearing a flag");
      fault_ = std::move(flag);
    }
    return fault_.get();
  }

  /// Queues what shows the host the results in its own memory, and any fault.
  cl_int read_back(cl_int& fault) {
    cl_int status = CL_SUCCESS;
    for (const auto& [buffer, bytes] : std::exchange(lent_, {})) {
      void* mapped = queue_.enqueueMapBuffer(buffer->memory, CL_FALSE, CL_MAP_READ, 0, bytes,
                                             nullptr, nullptr, &status);
      if (status == CL_SUCCESS) status = queue_.enqueueUnmapMemObject(buffer->memory, mapped);
      if (status != CL_SUCCESS) return status;
    }
    return fault_ ? queue_.enqueueReadBuffer(fault_->memory, CL_FALSE, 0, sizeof fault, &fault)
                  : status;
  }

  const ClDevice& device_;
  cl::CommandQueue queue_;
  bool busy_ = false;
  bool timed_ = false;
  std::shared_ptr<ClBuffer> fault_;
  std::vector<std::pair<const ClBuffer*, size_t>> lent_;
  std::vector<Timing> events_;
  std::vector<const ClKernel*> unsaved_;
};

}  // namespace

std::unique_ptr<gpu::Queue> ClDevice::make_queue() {
  return std::make_unique<ClQueue>(*this);
}

}  // namespace ulna::opencl
