#include "os/process.hpp"

#include <cstdlib>
#include <fstream>
#include <string>

#include <sys/syscall.h>
#include <unistd.h>

namespace ulna {

std::string_view environment_variable(const char* name) {
  const char* const value = secure_getenv(name);
  return value != nullptr ? value : "";
}

// Not `getrusage`, whose figure includes the process that started this one.
size_t peak_memory_bytes() {
  std::ifstream status("/proc/self/status");
  size_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kibibytes;
  }
  return kibibytes << 10;
}

bool is_main_thread() {
  return syscall(SYS_gettid) == getpid();
}

bool is_standard_error_a_terminal() {
  return isatty(STDERR_FILENO) != 0;
}

}  // namespace ulna
