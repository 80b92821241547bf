#include "compat/settings.hpp"

#include <algorithm>
#include <array>

#include <ulna/session.hpp>

#include "base/fail.hpp"

namespace ulna::compat {
namespace {

struct BackendNames {
  std::string_view armnn;
  std::string_view own;
};

constexpr std::array<BackendNames, 4> aliases{
    {{"CpuAcc", "cpu"}, {"CpuRef", "reference"}, {"GpuAcc", "opencl"}, {"TosaRef", "tosa"}}};

std::vector<std::string> usable(const std::vector<std::string>& names, const Options& options,
                                std::vector<std::string>& warnings) {
  std::vector<std::string> ids;
  std::vector<BackendStatus> known;
  for (const std::string& name : names) {
    const auto* alias = std::ranges::find(aliases, name, &BackendNames::armnn);
    const std::string id = alias == aliases.end() ? name : std::string(alias->own);
    // Listing back ends starts the GPU's driver, and these are always there.
    if (id != "cpu" && id != "reference" && id != "tosa") {
      if (known.empty()) known = list_backends(options.backend_paths);
      const auto status = std::ranges::find(known, id, &BackendStatus::id);
      if (status == known.end() || !status->unavailable_because.empty()) {
        warnings.push_back(text("back end {} is unavailable: {}", quote(name),
                                status == known.end()
                                    ? "choose from CpuAcc, CpuRef, GpuAcc and TosaRef"
                                    : status->unavailable_because));
        continue;
      }
    }
    if (std::ranges::count(ids, id) == 0) ids.push_back(id);
  }
  check_argument(!ids.empty(), "{}", join(warnings, "; "));
  return ids;
}

}  // namespace

Options options_for(const Settings& settings, std::vector<std::string>& warnings) {
  Options options{
      .threads = settings.threads, .exact = settings.exact, .fast_math = settings.fast_math};
  if (!settings.plugins.empty()) options.backend_paths = {settings.plugins};
  if (!settings.backends.empty()) options.backends = usable(settings.backends, options, warnings);
  if (std::ranges::count(options.backends, "opencl") > 0) {
    if (settings.tunes_gpu) options.backend_options["opencl"]["tune"] = "on";
    if (!settings.gpu_file.empty())
      options.backend_options["opencl"]["cache"] = settings.gpu_file + ".d";
  }
  return options;
}

std::string armnn_name(const std::string& id) {
  const auto* alias = std::ranges::find(aliases, id, &BackendNames::own);
  return alias == aliases.end() ? id : std::string(alias->armnn);
}

}  // namespace ulna::compat
