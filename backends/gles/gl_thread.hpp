#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <semaphore>
#include <string_view>
#include <thread>

#define EGL_NO_X11
#include <EGL/egl.h>
#include <GLES3/gl31.h>

namespace ulna::gles {

/// Why this process can't use a driver any more, or nothing.
std::string_view why_forked();

/// A thread with a context of its own, which makes all of a device's calls. So a session may be
/// used from any thread, and no caller's context or bindings ever change. Thread-safe.
class GlThread {
 public:
  /// `shared` may be `EGL_NO_CONTEXT`.
  GlThread(EGLDisplay display, EGLContext shared);
  GlThread(const GlThread&) = delete;
  GlThread& operator=(const GlThread&) = delete;
  ~GlThread();

  /// Runs `work` there and waits. Throws what it throws, or any error that GL has flagged, with
  /// what the device was `doing`.
  void call(std::string_view doing, const std::function<void()>& work);
  /// The same for work that can't fail. It waits too, or the process could be exiting meanwhile.
  void clean_up(const std::function<void()>& work) noexcept;

  bool is_lost() const { return is_lost_; }
  /// Makes every later call fail too.
  [[noreturn]] void fail_as_lost();

 private:
  void start(EGLContext shared);
  void stop() noexcept;
  void serve();
  void enqueue(std::packaged_task<void()> task);
  void run(std::packaged_task<void()> task);
  void check_errors(std::string_view doing);

  EGLDisplay display_;
  EGLContext context_ = EGL_NO_CONTEXT;
  bool is_current_ = false;
  /// Null unless the driver reports resets.
  GLenum (*reset_status_)() = nullptr;
  std::atomic<bool> is_lost_ = false;

  std::mutex mutex_;
  /// An empty one ends the thread.
  std::deque<std::packaged_task<void()>> tasks_;
  std::counting_semaphore<> waiting_{0};
  std::unique_ptr<std::thread> thread_;
};

}  // namespace ulna::gles
