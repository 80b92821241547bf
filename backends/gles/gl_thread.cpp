#include "gles/gl_thread.hpp"

#include <array>

#include <EGL/eglext.h>
#include <unistd.h>

#include "gpu/device.hpp"
#include "gpu/errors.hpp"

namespace ulna::gles {
namespace {

constexpr GLenum context_lost = 0x0507;

[[noreturn]] void fail_to_start(std::string_view why) {
  throw Error(ErrorKind::backend, gpu::text("{} (EGL error {:#x})", why, eglGetError()));
}

EGLContext create_context(EGLDisplay display, EGLContext shared, bool reports_resets) {
  const std::array<EGLint, 5> wanted{EGL_RENDERABLE_TYPE, EGL_OPENGL_ES3_BIT, EGL_SURFACE_TYPE, 0,
                                     EGL_NONE};
  EGLConfig config = nullptr;
  EGLint count = 0;
  eglChooseConfig(display, wanted.data(), &config, 1, &count);
  const std::array<EGLint, 7> attributes{
      EGL_CONTEXT_MAJOR_VERSION,
      3,
      EGL_CONTEXT_MINOR_VERSION,
      1,
      reports_resets ? EGL_CONTEXT_OPENGL_RESET_NOTIFICATION_STRATEGY_EXT : EGL_NONE,
      EGL_LOSE_CONTEXT_ON_RESET_EXT,
      EGL_NONE};
  return eglCreateContext(display, config, shared, attributes.data());
}

}  // namespace

// A driver's threads don't survive a fork, and nor does ours.
std::string_view why_forked() {
  static const pid_t owner = getpid();
  return getpid() == owner ? ""
                           : "OpenGL ES can't be used after a fork; start processes by spawning";
}

GlThread::GlThread(EGLDisplay display, EGLContext shared)
    : display_(display), thread_(std::make_unique<std::thread>(&GlThread::serve, this)) {
  try {
    call("starting", [&] { start(shared); });
  } catch (...) {
    stop();
    throw;
  }
}

GlThread::~GlThread() {
  stop();
}

void GlThread::start(EGLContext shared) {
  if (eglInitialize(display_, nullptr, nullptr) == EGL_FALSE)
    fail_to_start("the driver can't start");
  eglBindAPI(EGL_OPENGL_ES_API);
  // Contexts that share objects must agree about resets, so this may be refused.
  if (gpu::has_extension(eglQueryString(display_, EGL_EXTENSIONS),
                         "EGL_EXT_create_context_robustness"))
    context_ = create_context(display_, shared, true);
  const bool reports_resets = context_ != EGL_NO_CONTEXT;
  if (!reports_resets) context_ = create_context(display_, shared, false);
  if (context_ == EGL_NO_CONTEXT) fail_to_start("the driver has no OpenGL ES 3.1");
  if (eglMakeCurrent(display_, EGL_NO_SURFACE, EGL_NO_SURFACE, context_) == EGL_FALSE)
    fail_to_start("the driver can't work without a surface");
  is_current_ = true;

  const auto* extensions = reinterpret_cast<const char*>(glGetString(GL_EXTENSIONS));
  for (const std::string vendor : {"EXT", "KHR"}) {
    if (!reports_resets || !gpu::has_extension(extensions, "GL_" + vendor + "_robustness"))
      continue;
    const std::string name = "glGetGraphicsResetStatus" + vendor;
    reset_status_ = reinterpret_cast<decltype(reset_status_)>(eglGetProcAddress(name.c_str()));
  }
}

void GlThread::stop() noexcept {
  if (!why_forked().empty()) {
    // In a child, its handle may by now stand for another thread.
    [[maybe_unused]] const std::thread* const forgotten = thread_.release();
    return;
  }
  enqueue({});
  thread_->join();
}

void GlThread::serve() {
  for (;;) {
    waiting_.acquire();
    std::unique_lock lock(mutex_);
    std::packaged_task<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    if (!task.valid()) break;
    task();
  }
  if (context_ != EGL_NO_CONTEXT) eglDestroyContext(display_, context_);
  eglReleaseThread();
}

void GlThread::enqueue(std::packaged_task<void()> task) {
  const std::scoped_lock lock(mutex_);
  tasks_.push_back(std::move(task));
  waiting_.release();
}

void GlThread::call(std::string_view doing, const std::function<void()>& work) {
  if (!why_forked().empty()) throw Error(ErrorKind::backend, std::string(why_forked()));
  run(std::packaged_task<void()>([&] {
    if (is_lost_) fail_as_lost();
    try {
      work();
    } catch (...) {
      // If GL has flagged something, that is the cause.
      check_errors(doing);
      throw;
    }
    check_errors(doing);
  }));
}

void GlThread::clean_up(const std::function<void()>& work) noexcept {
  if (why_forked().empty()) run(std::packaged_task<void()>(work));
}

void GlThread::run(std::packaged_task<void()> task) {
  std::future<void> done = task.get_future();
  enqueue(std::move(task));
  done.get();
}

void GlThread::fail_as_lost() {
  is_lost_ = true;
  throw Error(ErrorKind::backend,
              "the device has lost its context or dropped work, as when a GPU is reset; load the "
              "model again");
}

void GlThread::check_errors(std::string_view doing) {
  if (!is_current_) return;
  if (reset_status_ != nullptr && reset_status_() != GL_NO_ERROR) fail_as_lost();
  GLenum first = GL_NO_ERROR;
  for (GLenum error = glGetError(); error != GL_NO_ERROR; error = glGetError()) {
    if (error == context_lost) fail_as_lost();
    if (first == GL_NO_ERROR) first = error;
  }
  if (first == GL_NO_ERROR) return;
  if (first == GL_OUT_OF_MEMORY) {
    throw Error(ErrorKind::out_of_memory,
                gpu::text("the device ran out of memory while {}; try smaller inputs, or the cpu "
                          "back end",
                          doing));
  }
  throw Error(ErrorKind::backend,
              gpu::text("the device failed while {} (GL error {:#x}); check its "
                        "driver, or use the cpu back end",
                        doing, first));
}

}  // namespace ulna::gles
