#include "preferences.hpp"

#include <algorithm>
#include <array>
#include <cstdio>

#include "base/fail.hpp"
#include "base/parse.hpp"
#include "compat/settings.hpp"

namespace ulna::delegate {
namespace {

constexpr std::array severities{"trace", "debug", "info", "warning", "error", "fatal"};

/// Ulna always does what these ask.
constexpr std::array granted{"infer-output-shape", "allow-expanded-dims", "memory-import",
                             "save-cached-network"};

/// Ulna lacks these, so they may only be off or empty.
constexpr std::array lacking{"gpu-mlgo-tuning-file",         "gpu-enable-profiling",
                             "gpu-kernel-profiling-enabled", "debug-data",
                             "enable-internal-profiling",    "internal-profiling-detail",
                             "enable-external-profiling",    "timeline-profiling",
                             "outgoing-capture-file",        "incoming-capture-file",
                             "file-only-external-profiling", "counter-capture-period",
                             "profiling-file-format",        "reduce-fp32-to-bf16"};

struct Option {
  const std::string& name;
  const std::string& value;

  bool is(const char* word) const { return equals_in_any_case(value, word); }
  bool is_off() const { return value.empty() || is("0") || is("false"); }

  bool flag() const { return !value.empty() && parse_flag(name, value); }

  int count() const {
    const int number = parse_number<int>(value).value_or(-1);
    check_argument(number >= 0, "{} must be a whole number, not {}", name, quote(value));
    return number;
  }

  Severity severity() const {
    const auto* found =
        std::ranges::find_if(severities, [&](const char* word) { return is(word); });
    check_argument(found != severities.end(), "{} must be one of {}, not {}", name,
                   join(severities), quote(value));
    return static_cast<Severity>(found - severities.begin());
  }
};

void apply(const Option& option, compat::Settings& settings, Preferences& preferences) {
  const auto& [name, value] = option;
  if (name == "backends") {
    settings.backends = split(value);
  } else if (name == "number-of-threads") {
    settings.threads = option.count();
  } else if (name == "enable-fast-math" || name == "reduce-fp32-to-fp16") {
    settings.fast_math |= option.flag();
  } else if (name == "exact") {
    settings.exact = option.flag();
  } else if (name == "dynamic-backends-path") {
    settings.plugins = value;
  } else if (name == "gpu-tuning-level") {
    settings.tunes_gpu = option.count() > 0;
  } else if (name == "gpu-tuning-file" || name == "cached-network-filepath") {
    if (!value.empty()) settings.gpu_file = value;
  } else if (name == "logging-severity") {
    preferences.severity = option.severity();
  } else if (name == "serialize-to-dot") {
    preferences.dot_file = value;
  } else if (name == "disable-tflite-runtime-fallback") {
    preferences.allows_fallback = !option.flag();
  } else if (std::ranges::count(granted, name) > 0) {
    option.flag();
  } else {
    check_argument(std::ranges::count(lacking, name) > 0, "there is no option {}", quote(name));
    check_supported(
        option.is_off(),
        "the option {} is not supported; leave it out, and see `ulna profile` and `ulna compare`",
        name);
  }
}

}  // namespace

Preferences Preferences::read(const std::map<std::string, std::string>& given) {
  Preferences preferences;
  compat::Settings settings;
  for (const auto& [name, value] : given) apply({name, value}, settings, preferences);
  std::vector<std::string> warnings;
  preferences.options = compat::options_for(settings, warnings);
  for (const std::string& warning : warnings) preferences.log(Severity::warning, warning);
  return preferences;
}

void Preferences::log(Severity level, const std::string& message) const {
  if (level >= severity) std::fputs(text("ulna: {}\n", message).c_str(), stderr);
}

}  // namespace ulna::delegate
