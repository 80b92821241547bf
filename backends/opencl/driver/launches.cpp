#include "driver/launches.hpp"

#include <algorithm>

#include <ulna/backend/profiler.hpp>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "driver/api.hpp"
#include "driver/memory.hpp"
#include "driver/programs.hpp"

namespace ulna::opencl {
namespace {

class Queue final : public Stream {
 public:
  explicit Queue(const Device& device) : device_(device) {}

  void add(const Launch& launch, const Operands& operands) {
    if (!busy_) begin(operands.profiler != nullptr);
    const Kernel& kernel = *launch.kernel;
    const std::scoped_lock lock(kernel.mutex);
    cl_uint index = 0;
    for (const Argument& argument : launch.arguments) {
      const Place place = resolve(argument, operands);
      cl_mem memory = place.buffer != nullptr ? place.buffer->memory() : nullptr;
      check(kernel.entry.setArg(index++, sizeof(cl_mem), static_cast<void*>(&memory)),
            "taking a tensor");
      check(kernel.entry.setArg(index++, static_cast<cl_uint>(place.offset)), "taking a tensor");
    }
    const auto whole = [&](int axis) { return round_up(launch.grid[axis], kernel.local[axis]); };
    cl::Event event;
    check(queue_.enqueueNDRangeKernel(
              kernel.entry, cl::NullRange, cl::NDRange(whole(0), whole(1), whole(2)),
              cl::NDRange(kernel.local[0], kernel.local[1], 1), nullptr, timed_ ? &event : nullptr),
          "queueing a kernel");
    if (kernel.unsaved) unsaved_.push_back(&kernel);
    if (const Profiler* profiler = operands.profiler) {
      events_.push_back({event, &kernel, profiler->step(), profiler->now()});
    }
  }

  void wait(Profiler* profiler) override {
    if (!std::exchange(busy_, false)) return;
    const std::vector<Timing> events = std::exchange(events_, {});
    const std::vector<const Kernel*> unsaved = std::exchange(unsaved_, {});
    cl_int fault = 0;
    const cl_int status = read_back(fault);
    check(queue_.finish(), "running kernels");
    check(status, "handing back results");
    if (fault != 0) fault_ = nullptr;
    check_argument(fault == 0,
                   "a gather's index is out of range; the reference back end says which");

    for (const Kernel* kernel : unsaved) save_binary(*kernel);
    if (profiler == nullptr) return;
    for (const Timing& timing : events) profiler->add(timing.finished());
  }

 private:
  struct Timing {
    cl::Event event;
    const Kernel* kernel;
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
      case Argument::Kind::own: return {argument.buffer.get()};
      case Argument::Kind::input: return place_of(*operands.inputs[argument.index]);
      case Argument::Kind::output: {
        const Place place = place_of(*operands.outputs[0]);
        if (place.is_imported)
          lent_.emplace_back(place.buffer, operands.outputs[0]->info().bytes());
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

  const DeviceBuffer* fault_flag() {
    if (!fault_) {
      std::shared_ptr<DeviceBuffer> flag = device_.allocate(sizeof(cl_int));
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

  const Device& device_;
  cl::CommandQueue queue_;
  bool busy_ = false;
  bool timed_ = false;
  BufferPointer fault_;
  std::vector<std::pair<const DeviceBuffer*, size_t>> lent_;
  std::vector<Timing> events_;
  std::vector<const Kernel*> unsaved_;
};

class Launches final : public Workload {
 public:
  explicit Launches(Recipe recipe) : recipe_(std::move(recipe)) {}

  WorkloadTraits traits() const override { return recipe_.traits; }

  void run(const Operands& operands) const override {
    for (const Launch& launch : recipe_.launches) {
      static_cast<Queue*>(operands.stream)->add(launch, operands);
    }
  }

 private:
  Recipe recipe_;
};

}  // namespace

Argument Recipe::reserve(size_t bytes) {
  const size_t offset = traits.scratch_bytes;
  traits.scratch_bytes += round_up(bytes, 64);
  return Argument::scratch(offset);
}

std::unique_ptr<Workload> make_workload(Recipe recipe) {
  return std::make_unique<Launches>(std::move(recipe));
}

std::unique_ptr<Stream> make_stream(const Device& device) {
  return std::make_unique<Queue>(device);
}

double seconds_for(const Device& device, const Launch& launch) {
  Profiler profiler;
  Queue queue(device);
  for (int run = 0; run < 5; ++run) queue.add(launch, {.profiler = &profiler});
  queue.wait(&profiler);
  return std::ranges::min(profiler.events(), {}, &ProfileEvent::duration).duration;
}

}  // namespace ulna::opencl
