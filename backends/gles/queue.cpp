#include <algorithm>
#include <utility>

#include <ulna/backend/profiler.hpp>

#include "gles/device.hpp"

namespace ulna::gles {
namespace {

using gpu::Argument;

/// Collects a partition's launches, and hands them to the device's thread all at once.
class GlQueue final : public gpu::Queue {
 public:
  explicit GlQueue(GlDevice& device) : device_(device) {}

  void add(const gpu::Launch& launch, const Operands& operands) override {
    Dispatch dispatch{
        static_cast<const Program*>(launch.kernel.get()), launch.grid, {}, launch.parameters.get()};
    for (size_t i = 0; i < launch.arguments.size(); ++i)
      dispatch.places.at(i) = resolve(launch.arguments[i], operands);
    pending_.push_back({dispatch, operands.profiler != nullptr ? operands.profiler->step() : 0});
  }

  void wait(Profiler* profiler) override {
    if (pending_.empty()) return;
    const std::vector<Pending> batch = std::exchange(pending_, {});
    bool has_fault = false;
    device_.thread().call("running kernels", [&] {
      for (const Pending& launch : batch)
        profiler != nullptr ? run_timed(launch, *profiler) : device_.dispatch(launch.dispatch);
      has_fault = device_.finish();
    });
    if (has_fault) gpu::fail_for_index();
  }

 private:
  struct Pending {
    Dispatch dispatch;
    int step;
  };

  /// The standard has no timers, so a profile waits for each kernel.
  void run_timed(const Pending& launch, Profiler& profiler) const {
    const double start = profiler.now();
    device_.dispatch(launch.dispatch);
    glFinish();
    profiler.add({.kind = ProfileEvent::Kind::backend,
                  .name = launch.dispatch.program->kernel,
                  .step = launch.step,
                  .start = start,
                  .duration = profiler.now() - start});
  }

  Place resolve(const Argument& argument, const Operands& operands) const {
    switch (argument.kind) {
      case Argument::Kind::none: break;
      case Argument::Kind::own: return {static_cast<const StorageBuffer*>(argument.buffer.get())};
      case Argument::Kind::input: return place_of(*operands.inputs[argument.index]);
      case Argument::Kind::output: return place_of(*operands.outputs[0]);
      case Argument::Kind::scratch: {
        const Place place = place_of(*operands.scratch);
        return {place.buffer, place.offset + argument.index};
      }
      case Argument::Kind::fault: return device_.fault();
    }
    return {};
  }

  GlDevice& device_;
  std::vector<Pending> pending_;
};

}  // namespace

void GlDevice::dispatch(const Dispatch& dispatch) {
  const Program& program = *dispatch.program;
  glUseProgram(program.name);
  if (const auto* parameters = static_cast<const StorageBuffer*>(dispatch.parameters))
    glBindBufferBase(GL_UNIFORM_BUFFER, 0, parameters->name);
  std::array<GLint, most_arguments> starts{};
  for (int i = 0; i < traits().most_arguments; ++i) {
    const Place& place = dispatch.places[dispatch.places[i].buffer != nullptr ? i : 0];
    glBindBufferBase(GL_SHADER_STORAGE_BUFFER, i, place.buffer->name);
    starts[i] = static_cast<GLint>(place.offset / place_alignment);
  }
  glUniform1iv(program.starts, most_arguments, starts.data());

  gpu::Grid groups{};
  for (int axis = 0; axis < 3; ++axis)
    groups[axis] = ceil_div(dispatch.grid[axis], program.local[axis]);
  const auto run_from = [&](const gpu::Grid& first) {
    const auto item = [&](int axis) {
      return static_cast<GLint>(first[axis] * program.local[axis]);
    };
    const auto count = [&](int axis) {
      return static_cast<GLuint>(std::min(groups[axis] - first[axis], most_groups_[axis]));
    };
    glUniform3i(program.origin, item(0), item(1), item(2));
    glDispatchCompute(count(0), count(1), count(2));
    ++dispatches_;
  };
  for (int64_t z = 0; z < groups[2]; z += most_groups_[2]) {
    for (int64_t y = 0; y < groups[1]; y += most_groups_[1]) {
      for (int64_t x = 0; x < groups[0]; x += most_groups_[0]) run_from({x, y, z});
    }
  }
  is_finished_ = false;
  glMemoryBarrier(GL_SHADER_STORAGE_BARRIER_BIT | GL_ATOMIC_COUNTER_BARRIER_BIT |
                  GL_BUFFER_UPDATE_BARRIER_BIT);
}

void GlDevice::copy_bound(size_t from, size_t to, size_t bytes) {
  glCopyBufferSubData(GL_COPY_READ_BUFFER, GL_COPY_WRITE_BUFFER, static_cast<GLintptr>(from),
                      static_cast<GLintptr>(to), static_cast<GLsizeiptr>(bytes));
  is_finished_ = false;
}

bool GlDevice::finish() {
  if (is_finished_) return false;
  dispatch({static_cast<const Program*>(empty_.get()), {1, 1, 1}, {fault()}});
  glFinish();
  glBindBuffer(GL_COPY_WRITE_BUFFER, status_->name);
  auto* const words = static_cast<uint32_t*>(
      glMapBufferRange(GL_COPY_WRITE_BUFFER, 0, 8, GL_MAP_READ_BIT | GL_MAP_WRITE_BIT));
  if (words == nullptr)
    throw Error(ErrorKind::backend, "the device can't hand back results; check its driver");
  is_finished_ = true;
  const bool has_fault = std::exchange(words[0], 0) != 0;
  const bool has_run = words[1] == dispatches_;
  unmap(GL_COPY_WRITE_BUFFER);
  if (!has_run) thread_->fail_as_lost();
  return has_fault;
}

std::unique_ptr<gpu::Queue> GlDevice::make_queue() {
  return std::make_unique<GlQueue>(*this);
}

}  // namespace ulna::gles
