#pragma once

// Once Python is exiting, it ends any daemon thread that asks for the GIL, by unwinding its stack.
// C++ frames don't survive that: their destructors may not throw, and they need the GIL. So such a
// thread is put to sleep instead, as Python itself does from version 3.14.

#include <chrono>
#include <thread>
#include <utility>

#include <cxxabi.h>
#include <nanobind/nanobind.h>

#include "os/process.hpp"

namespace ulna::python {

[[noreturn]] inline void sleep_until_exit() {
  while (true) std::this_thread::sleep_for(std::chrono::hours(1));
}

/// For a `function` that takes the GIL, or runs Python code, which gives it up now and then.
template <class Function>
auto unless_exiting(Function function) {
  try {
    return function();
  } catch (const abi::__forced_unwind&) {
    sleep_until_exit();
  }
}

template <class... Args>
nanobind::object call_object(nanobind::handle function, Args&&... args) {
  return unless_exiting([&] { return function(std::forward<Args>(args)...); });
}

/// Holds the GIL in a callback.
class Locked {
 public:
  Locked() {
    if (Py_IsInitialized() == 0 && !is_main_thread()) sleep_until_exit();
    state_ = unless_exiting(PyGILState_Ensure);
  }
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
  ~Locked() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

/// Whatever may wait for a run must let go of the GIL: that run may be in a custom operator.
template <class Function>
auto without_gil(Function function) {
  struct Unlocked {
    ~Unlocked() {
      unless_exiting([this] { PyEval_RestoreThread(state); });
    }

    PyThreadState* state;
  };
  const Unlocked unlocked{PyEval_SaveThread()};
  return function();
}

}  // namespace ulna::python
