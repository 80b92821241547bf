#include "gpu/device.hpp"

namespace ulna::gpu {

std::shared_ptr<const Kernel> Device::kernel(const KernelSpec& spec,
                                             const std::filesystem::path& cache) {
  Key key = Key{}.with(spec.name, spec.local[0], spec.local[1], cache.native());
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
