#include "driver/programs.hpp"

#include "base/fail.hpp"
#include "driver/api.hpp"

namespace ulna::opencl {
namespace {

std::string source_of(const Program& program) {
  std::string source;
  using Files = std::initializer_list<std::string_view>;
  for (const std::string_view file : Files{"parameters", "common", program.prelude, program.name}) {
    if (!file.empty()) source += text("#line 1 \"{}\"\n{}", file, kernel_source(file));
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

cl::Program compile(const Driver& driver, const Program& program, const std::string& options) {
  cl_int status = CL_SUCCESS;
  cl::Program built(driver.context, source_of(program), false, &status);
  check(status, "reading a kernel");
  status = built.build(driver.device, options.c_str());
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    fail(ErrorKind::backend,
         "the driver can't compile the kernel {}; update it, or use the cpu back end. It says:\n{}",
         program.name, built.getBuildInfo<CL_PROGRAM_BUILD_LOG>(driver.device));
  }
  check(status, "compiling a kernel");
  return built;
}

std::unique_ptr<Kernel> make_kernel(const Device& device, const Program& program,
                                    const CacheFolder& cache) {
  std::string options = "-cl-std=CL1.2 -w " + program.macros;
  if (device.traits().divides_exactly) options += " -cl-fp32-correctly-rounded-divide-sqrt";

  auto kernel = std::make_unique<Kernel>();
  kernel->name = program.name;
  kernel->key = device.traits().identity.with(source_of(program), options, join(program.local));
  kernel->program = load_binary(device.driver(), cache.read(kernel->key), options);
  if (kernel->program() == nullptr) {
    kernel->program = compile(device.driver(), program, options);
    kernel->unsaved = cache;
  }
  cl_int status = CL_SUCCESS;
  kernel->entry = cl::Kernel(kernel->program, kernel->name.c_str(), &status);
  check(status, "making a kernel");

  // A kernel that needs many registers allows fewer work items in a group.
  const auto limit = static_cast<int64_t>(
      kernel->entry.getWorkGroupInfo<CL_KERNEL_WORK_GROUP_SIZE>(device.driver().device));
  kernel->local = program.local;
  while (kernel->local[0] * kernel->local[1] > std::min(limit, device.traits().largest_group)) {
    if (program.prelude == "team") check(CL_OUT_OF_RESOURCES, "sharing a line between work items");
    kernel->local[kernel->local[0] > kernel->local[1] ? 0 : 1] /= 2;
  }
  return kernel;
}

}  // namespace

const Kernel& build(Device& device, const Program& program, const CacheFolder& cache) {
  // Never destroyed, like the devices.
  static auto& kernels = *new std::unordered_map<Key, std::unique_ptr<Kernel>, Key::Hash>;
  static std::mutex mutex;
  const Key key = Key{}.with(reinterpret_cast<uintptr_t>(&device), program.name, program.macros,
                             program.local[0], program.local[1], cache.path().native());
  const std::scoped_lock lock(mutex);
  std::unique_ptr<Kernel>& kernel = kernels[key];
  if (!kernel) kernel = make_kernel(device, program, cache);
  return *kernel;
}

void save_binary(const Kernel& kernel) {
  const std::scoped_lock lock(kernel.mutex);
  if (!kernel.unsaved) return;
  const cl::Program::Binaries binaries = kernel.program.getInfo<CL_PROGRAM_BINARIES>();
  if (binaries.size() == 1) kernel.unsaved.write(kernel.key, std::as_bytes(std::span(binaries[0])));
  kernel.unsaved = CacheFolder();
}

}  // namespace ulna::opencl
