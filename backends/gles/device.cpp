#include "gles/device.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include "gles/backend.hpp"
#include "gles/displays.hpp"

namespace ulna::gles {
namespace {

std::string string_of(GLenum name) {
  const auto* text = reinterpret_cast<const char*>(glGetString(name));
  return text != nullptr ? text : "";
}

int64_t integer_of(GLenum name) {
  GLint64 value = 0;
  glGetInteger64v(name, &value);
  return value;
}

int64_t integer_of(GLenum name, GLuint index) {
  GLint value = 0;
  glGetIntegeri_v(name, index, &value);
  return value;
}

/// The standard can't tell. NVIDIA's driver answers desktop GL's question, though it doesn't list
/// that extension.
int64_t count_cores() {
  constexpr GLenum sm_count_nv = 0x933B;
  if (!string_of(GL_VENDOR).starts_with("NVIDIA")) return gpu::cores_of_a_board;
  GLint count = 0;
  glGetIntegerv(sm_count_nv, &count);
  return glGetError() == GL_NO_ERROR && count > 0 ? count : gpu::cores_of_a_board;
}

gpu::DeviceTraits current_traits() {
  const std::string name = string_of(GL_RENDERER);
  const int64_t group = std::min({integer_of(GL_MAX_COMPUTE_WORK_GROUP_INVOCATIONS),
                                  integer_of(GL_MAX_COMPUTE_WORK_GROUP_SIZE, 0),
                                  integer_of(GL_MAX_COMPUTE_WORK_GROUP_SIZE, 1)});
  // Some drivers give an unsigned size as a negative one. Kernels count bytes in an `int`.
  const uint64_t block =
      std::min<uint64_t>(integer_of(GL_MAX_SHADER_STORAGE_BLOCK_SIZE), INT32_MAX);
  const int64_t blocks = std::min({integer_of(GL_MAX_COMPUTE_SHADER_STORAGE_BLOCKS),
                                   integer_of(GL_MAX_SHADER_STORAGE_BUFFER_BINDINGS),
                                   integer_of(GL_MAX_COMBINED_SHADER_OUTPUT_RESOURCES)});
  // llvmpipe leaves every loop, without a word, once a work item has made this many passes.
  const bool cuts_loops = name.find("llvmpipe") != std::string::npos;
  return {.name = name,
          .identity =
              Key{}.with(name, string_of(GL_VENDOR), string_of(GL_VERSION), kernel_source("gemm")),
          .cores = count_cores(),
          .largest_group = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(group))),
          .largest_buffer = static_cast<size_t>(block / buffer_slack * buffer_slack - buffer_slack),
          .most_arguments = static_cast<int>(std::min<int64_t>(blocks, most_arguments)),
          .most_iterations = cuts_loops ? 65535 : INT64_MAX,
          .rounds_to_nearest = false};
}

gpu::DeviceTraits traits_of(GlThread& thread) {
  gpu::DeviceTraits traits;
  thread.call("describing itself", [&] { traits = current_traits(); });
  return traits;
}

struct OpenDevices {
  /// Fails in a forked child, which may have inherited the lock as held.
  static OpenDevices& of_process() {
    if (!why_forked().empty()) throw Error(ErrorKind::backend, std::string(why_forked()));
    // Never destroyed: drivers shut themselves down at exit, in no certain order.
    static auto& devices = *new OpenDevices;
    return devices;
  }

  std::mutex mutex;
  std::map<EGLDisplay, std::shared_ptr<GlDevice>> own;
  std::map<EGLContext, std::weak_ptr<GlDevice>> shared;
};

std::shared_ptr<gpu::Device> open_as_asked(const BackendOptionValues& options) {
  const std::string& context = options.at("context");
  if (context == "own") return open_device(options.at("device"));
  if (context != "current") {
    throw Error(ErrorKind::invalid_argument,
                gpu::text("the option gles.context is {:?}; give own or current", context));
  }
  if (!options.at("device").empty()) {
    throw Error(ErrorKind::invalid_argument,
                "the current context has its device already; leave out the option gles.device");
  }
  return open_shared_device();
}

std::string why_no_device() {
  try {
    // An application's own context shows that there is a driver, whatever platforms that has.
    if (eglGetCurrentContext() == EGL_NO_CONTEXT) open_device("");
    return std::string(why_forked());
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace

GlDevice::GlDevice(std::shared_ptr<GlThread> thread, bool is_shared)
    : Device(traits_of(*thread)), thread_(std::move(thread)), is_shared_(is_shared) {
  const std::array<std::byte, 8> zeros{};
  status_ = create_buffer(zeros.size(), GL_DYNAMIC_READ, zeros);
  empty_ = GlDevice::build({.name = "empty", .local = {1, 1, 1}}, {});
  thread_->call("starting", [&] {
    for (GLuint axis = 0; axis < 3; ++axis)
      most_groups_[axis] = integer_of(GL_MAX_COMPUTE_WORK_GROUP_COUNT, axis);
    glBindBufferBase(GL_ATOMIC_COUNTER_BUFFER, 0, status_->name);
  });
}

std::shared_ptr<gpu::Device> open_device(const std::string& choice) {
  OpenDevices& open = OpenDevices::of_process();
  const std::scoped_lock lock(open.mutex);
  std::vector<std::string> names;
  std::string failure = "no EGL driver offers a device";
  for (EGLDisplay display : headless_displays()) {
    std::shared_ptr<GlDevice>& device = open.own[display];
    try {
      if (!device || device->thread().is_lost())
        device = std::make_shared<GlDevice>(display, EGL_NO_CONTEXT);
    } catch (const Error& error) {
      failure = error.what();
      continue;
    }
    if (gpu::is_chosen(choice, names.size(), device->traits().name)) return device;
    names.push_back(device->traits().name);
  }
  if (!names.empty()) gpu::fail_to_choose(choice, names);
  throw Error(ErrorKind::backend, failure + "; install your GPU's driver, or Mesa");
}

std::shared_ptr<gpu::Device> open_shared_device() {
  OpenDevices& open = OpenDevices::of_process();
  EGLContext context = eglGetCurrentContext();
  if (context == EGL_NO_CONTEXT || !string_of(GL_VERSION).starts_with("OpenGL ES 3")) {
    throw Error(ErrorKind::invalid_argument,
                "this thread has no current context of OpenGL ES 3; call eglMakeCurrent first");
  }
  const std::scoped_lock lock(open.mutex);
  std::erase_if(open.shared, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<GlDevice> device = open.shared[context].lock();
  // A new context may have the handle of one that has been destroyed.
  if (!device || device->thread().is_lost() || !device->shares_with_current_context())
    open.shared[context] = device = std::make_shared<GlDevice>(eglGetCurrentDisplay(), context);
  return device;
}

BackendInfo backend_info() {
  BackendInfo info = gpu::backend_info(backend_id, open_as_asked);
  info.description = "OpenGL ES 3.1 compute shaders, for a GPU";
  info.options.push_back(
      {"context", "own", "Or current, to share the objects of this thread's EGL context"});
  info.unavailable_because = why_no_device;
  return info;
}

}  // namespace ulna::gles
