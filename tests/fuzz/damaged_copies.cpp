// Runs damaged copies of models, each in a process of its own, and lists those that neither run
// nor are refused in time. Each copy follows from its number, and one that fails or is stopped is
// kept.
//
// Usage: damaged_copies COUNT FAILURES_FOLDER MODEL_FOLDER...

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <random>
#include <string>
#include <vector>

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <ulna/error.hpp>

#include "damage.hpp"
#include "exercise.hpp"

namespace ulna::fuzz {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;
using Bytes = std::vector<uint8_t>;

constexpr unsigned allowed_seconds = 10;
constexpr std::chrono::seconds deadline{9};

/// A child's exit status. The sanitizers use 1.
enum Outcome : uint8_t { ran = 0, refused = 2, stopped = 3, internal = 4 };

std::vector<fs::path> find_models(std::span<char*> folders) {
  std::vector<fs::path> models;
  for (const char* folder : folders) {
    for (const fs::path& path : fs::recursive_directory_iterator(folder)) {
      for (const char* extension : {".tflite", ".onnx", ".tosa", ".armnn", ".ulna"}) {
        if (path.extension() == extension) models.push_back(path);
      }
    }
  }
  std::ranges::sort(models);
  return models;
}

Bytes damaged_copy(const fs::path& model, uint64_t seed) {
  Bytes bytes(fs::file_size(model));
  std::ifstream(model, std::ios::binary)
      .read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes));
  std::mt19937_64 random(seed);
  if (random() % 32 == 0) bytes.resize(random() % (bytes.size() + 1));
  damage(bytes, random());
  reseal(bytes);
  return bytes;
}

Outcome try_copy(const Bytes& bytes, uint64_t seed) {
#if defined(ULNA_SANITIZED)
  // A sanitizer reserves terabytes of address space, so only the library's own limit can apply.
  Options options = varied_options(seed);
  options.memory_limit = size_t{64} << 20;
#else
  constexpr rlimit address_space{rlim_t{4} << 30, rlim_t{4} << 30};
  setrlimit(RLIMIT_AS, &address_space);
  Options options{.exact = seed % 4 == 0};
#endif
  // Damage can make a loop endless, and the model is no less valid for that.
  options.should_stop = [end = Clock::now() + deadline] { return Clock::now() > end; };
  alarm(allowed_seconds);
  try {
    exercise(bytes, options, seed);
    return ran;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::cancelled) return stopped;
    if (error.kind() != ErrorKind::internal) return refused;
    std::cerr << error.what() << '\n';
    return internal;
  }
}

int try_all(uint64_t count, const fs::path& failures, const std::vector<fs::path>& models) {
  std::array<int, internal> totals{};
  int failed = 0;
  std::chrono::duration<double> slowest{};
  for (uint64_t copy = 0; copy < count; ++copy) {
    const fs::path& model = models[std::mt19937_64(~copy)() % models.size()];
    const Bytes bytes = damaged_copy(model, copy);
    const Clock::time_point start = Clock::now();
    if (fork() == 0) _exit(try_copy(bytes, copy));
    int status = 0;
    wait(&status);
    slowest = std::max<decltype(slowest)>(slowest, Clock::now() - start);

    const int outcome = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    const bool passed = outcome == ran || outcome == refused || outcome == stopped;
    ++(passed ? totals[outcome] : failed);
    if (passed && outcome != stopped) continue;
    fs::create_directories(failures);
    const fs::path kept = failures / (std::to_string(copy) + '-' + model.filename().string());
    std::ofstream(kept, std::ios::binary)
        .write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
    std::cerr << kept.string() << ": "
              << (outcome < 0 ? strsignal(WTERMSIG(status))
                  : passed    ? "stopped"
                              : "a fault")
              << '\n';
  }
  std::cout << count << " damaged copies of " << models.size() << " models: " << totals[ran]
            << " ran, " << totals[refused] << " were refused, " << totals[stopped]
            << " were stopped at their deadline, and " << failed << " failed. The slowest took "
            << slowest.count() << " s.\n";
  return failed == 0 ? 0 : 1;
}

}  // namespace
}  // namespace ulna::fuzz

int main(int argc, char** argv) {
  const std::span arguments(argv, argc);
  const auto models = ulna::fuzz::find_models(arguments.subspan(std::min(argc, 3)));
  if (models.empty()) {
    std::cerr << "Usage: damaged_copies COUNT FAILURES_FOLDER MODEL_FOLDER...\n";
    return 2;
  }
  return ulna::fuzz::try_all(std::stoull(arguments[1]), arguments[2], models);
}
