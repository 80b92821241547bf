// `ulna_arm_run [--fast-math] MODEL...` runs each model on one thread, for bench/arm.py to count.

#include <cstdio>
#include <exception>
#include <span>
#include <string_view>
#include <vector>

#include <unistd.h>

#include <ulna/session.hpp>

namespace {

/// The plug-in of arm_counter.cpp counts what runs between two of these.
void mark() {
  static_cast<void>(getppid());
}

void run(const char* path, bool fast_math) {
  const ulna::Session session(ulna::Model::load(path), {.threads = 1, .fast_math = fast_math});
  std::vector<ulna::Tensor> inputs;
  for (const ulna::TensorSpec& input : session.model().inputs()) {
    ulna::TensorInfo info = input.info;
    info.shape = input.default_shape;
    inputs.emplace_back(info);
  }
  session.run(inputs);
  mark();
  session.run(inputs);
  mark();
}

}  // namespace

int main(int argc, char** argv) try {
  std::span<char*> arguments(argv + 1, argc - 1);
  const bool fast_math = !arguments.empty() && arguments[0] == std::string_view("--fast-math");
  for (const char* path : arguments.subspan(fast_math ? 1 : 0)) run(path, fast_math);
  return 0;
} catch (const std::exception& error) {
  static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
  return 1;
}
