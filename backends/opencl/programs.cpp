#include <algorithm>

#include <ulna/backend/cache.hpp>

#include "opencl/device.hpp"

namespace ulna::opencl {
namespace {

std::string source_of(const gpu::KernelSpec& spec) {
  std::string source;
  using Files = std::initializer_list<std::string_view>;
  for (const std::string_view file :
       Files{"parameters", "common", "functions", spec.prelude, spec.name}) {
    if (!file.empty()) source += gpu::text("#line 1 \"{}\"\n{}", file, kernel_source(file));
  }
  return source;
}

/// Null if there is no such binary, or the driver won't have it.
cl::Program load_binary(const Driver& driver, const Buffer& binary, const std::string& options) {
  if (binary.bytes.empty()) return {};
  const auto* first = binary.as<unsigned char>();
  const cl::Program::Binaries binaries{{first, first + binary.bytes.size()}};
  cl_int status = CL_SUCCESS;
  cl::Program program(driver.context, {driver.device}, binaries, nullptr, &status);
  if (status != CL_SUCCESS || program.build(driver.device, options.c_str()) != CL_SUCCESS)
    return {};
  return program;
}

cl::Program compile(const Driver& driver, const gpu::KernelSpec& spec, const std::string& options) {
  cl_int status = CL_SUCCESS;
  cl::Program built(driver.context, source_of(spec), false, &status);
  check(status, "reading a kernel");
  status = built.build(driver.device, options.c_str());
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    throw Error(ErrorKind::backend,
                gpu::text("the driver can't compile the kernel {}; update it, or use the cpu back "
                          "end. It says:\n{}",
                          spec.name, built.getBuildInfo<CL_PROGRAM_BUILD_LOG>(driver.device)));
  }
  check(status, "compiling a kernel");
  return built;
}

}  // namespace

std::unique_ptr<gpu::Kernel> ClDevice::build(const gpu::KernelSpec& spec,
                                             const std::filesystem::path& cache) const {
  std::string options = "-cl-std=CL1.2 -w";
  for (const auto& [name, value] : spec.macros) options += gpu::text(" -D{}={}", name, value);
  const Capabilities& can = driver().can;
  options += gpu::text(" -DTEAM={} -DLOCAL_X={}", spec.team, spec.local[0]);
  options += gpu::text(" -DHAS_FMA={:d} -DDIVIDES_EXACTLY={:d}", can.has_fma, can.divides_exactly);
  if (can.divides_exactly) options += " -cl-fp32-correctly-rounded-divide-sqrt";

  auto kernel = std::make_unique<ClKernel>();
  kernel->name = spec.name;
  kernel->key = traits().identity.with(source_of(spec), options, spec.local[0], spec.local[1]);
  kernel->program = load_binary(driver(), read_cache(cache, kernel->key), options);
  if (kernel->program() == nullptr) {
    kernel->program = compile(driver(), spec, options);
    kernel->unsaved = cache;
  }
  cl_int status = CL_SUCCESS;
  kernel->entry = cl::Kernel(kernel->program, kernel->name.c_str(), &status);
  check(status, "making a kernel");

  // A kernel that needs many registers allows fewer work items in a group.
  const auto limit = static_cast<int64_t>(
      kernel->entry.getWorkGroupInfo<CL_KERNEL_WORK_GROUP_SIZE>(driver().device));
  kernel->local = spec.local;
  while (kernel->local[0] * kernel->local[1] > std::min(limit, traits().largest_group)) {
    if (kernel->local[0] <= spec.team && spec.team > 1)
      check(CL_OUT_OF_RESOURCES, "sharing a sum between work items");
    kernel->local[kernel->local[0] > kernel->local[1] ? 0 : 1] /= 2;
  }
  return kernel;
}

void ClKernel::save_binary() const {
  const std::scoped_lock lock(mutex);
  if (unsaved.empty()) return;
  const cl::Program::Binaries binaries = program.getInfo<CL_PROGRAM_BINARIES>();
  if (binaries.size() == 1) write_cache(unsaved, key, std::as_bytes(std::span(binaries[0])));
  unsaved.clear();
}

}  // namespace ulna::opencl
