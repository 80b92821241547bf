#include "gpu/device.hpp"

#include <cstring>

#include "gpu/errors.hpp"

namespace ulna::gpu {

bool has_extension(const char* names, const std::string& name) {
  return names != nullptr &&
         text(" {} ", std::string_view(names)).find(" " + name + " ") != std::string::npos;
}

bool is_chosen(const std::string& choice, size_t index, const std::string& name) {
  const bool is_index =
      !choice.empty() && choice.find_first_not_of("0123456789") == std::string::npos;
  return is_index ? choice == std::to_string(index)
                  : strcasestr(name.c_str(), choice.c_str()) != nullptr;
}

void fail_to_choose(const std::string& choice, std::span<const std::string> names) {
  std::string listed;
  for (size_t i = 0; i < names.size(); ++i)
    listed += text("{} {} {:?}", std::string_view(i == 0 ? "" : ","), i, names[i]);
  throw Error(ErrorKind::invalid_argument,
              text("there is no device {:?}; choose from{}", choice, listed));
}

void Device::check_buffer(size_t bytes) const {
  if (bytes <= traits_.largest_buffer) return;
  throw Error(ErrorKind::out_of_memory,
              text("{:?} has no buffer of {} bytes, and at most {}; try smaller inputs, or the cpu "
                   "back end",
                   traits_.name, bytes, traits_.largest_buffer));
}

std::shared_ptr<const Kernel> Device::kernel(const KernelSpec& spec,
                                             const std::filesystem::path& cache) {
  Key key = Key{}.with(spec.name, spec.local[0], spec.local[1], spec.team, cache.native());
  for (const auto& [name, value] : spec.macros) key = key.with(name, value);
  const std::scoped_lock lock(kernels_mutex_);
  std::shared_ptr<const Kernel>& built = kernels_[key].kernel;
  if (!built) built = build(spec, cache);
  return built;
}

BufferPointer Device::shared(const Key& key, const std::function<BufferPointer()>& make) {
  const std::scoped_lock lock(buffers_mutex_);
  BufferPointer buffer = buffers_[key].lock();
  if (!buffer) buffers_[key] = buffer = make();
  return buffer;
}

// This never waits: whoever holds a lock is loading a plan, and comes here afterwards.
void Device::release_unused() {
  if (const std::unique_lock lock{kernels_mutex_, std::try_to_lock}) {
    for (auto& [key, built] : kernels_) built.kept |= built.kernel.use_count() > 1;
    std::erase_if(kernels_, [](const auto& entry) { return !entry.second.kept; });
  }
  if (const std::unique_lock lock{buffers_mutex_, std::try_to_lock}) {
    std::erase_if(buffers_, [](const auto& entry) { return entry.second.expired(); });
  }
}

}  // namespace ulna::gpu
