#pragma once

#include <gmock/gmock.h>

#include <ulna/error.hpp>

#include "backends/built_in.hpp"
#include "gles/backend.hpp"
#include "opencl/backend.hpp"
#include "runtime/plan.hpp"
#include "runtime/registry.hpp"
#include "tests/backends/devices/layer/layer.hpp"
#include "tests/backends/table/checks.hpp"

// These tests run on the back end that ULNA_TEST_BACKEND names, which is `opencl` by default.

namespace ulna::test {

inline std::string tested_backend() {
  const char* const id = std::getenv("ULNA_TEST_BACKEND");
  return id != nullptr ? id : "opencl";
}

inline std::shared_ptr<gpu::Device> open_tested(const std::string& choice = "") {
  return tested_backend() == "gles" ? gles::open_device(choice) : opencl::open_device(choice);
}

inline Options on_device(Options options = {}) {
  static const bool registered =
      (register_backend(tested_backend() == "gles" ? gles::backend_info() : opencl::backend_info()),
       true);
  EXPECT_TRUE(registered);
  options.backends = {tested_backend(), "cpu", "reference"};
  options.threads = 1;
  // A cached binary would hide its source from the layer.
  if (layer::is_device("minimum") || layer::is_device("truncating"))
    options.backend_options["gles"].try_emplace("cache", "off");
  return options;
}

inline Plan plan_on_device(const Graph& graph, const Options& options = {}) {
  return {Context(), make_runtime(on_device(options), built_in_backends()), graph};
}

inline bool uses_device(const PlanReport& report) {
  return std::ranges::count(report.steps, tested_backend(), &PlanReport::Step::backend) > 0;
}

inline auto fails_with(ErrorKind kind, const std::string& words) {
  return testing::Throws<Error>(
      testing::AllOf(testing::Property(&Error::kind, kind),
                     testing::Property(&Error::what, testing::HasSubstr(words))));
}

}  // namespace ulna::test
