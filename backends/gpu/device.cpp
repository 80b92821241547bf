#include "gpu/device.hpp"

namespace ulna::gpu {

const Kernel& Device::kernel(const KernelSpec& spec, const std::filesystem::path& cache) {
  Key key = Key{}.with(spec.name, spec.local[0], spec.local[1], cache.native());
  for (const auto& [name, value] : spec.macros) key = key.with(name, value);
  const std::scoped_lock lock(kernels_mutex_);
  std::unique_ptr<Kernel>& built = kernels_[key];
  if (!built) built = build(spec, cache);
  return *built;
}

BufferPointer Device::shared(const Key& key, const std::function<BufferPointer()>& make) {
  const std::scoped_lock lock(buffers_mutex_);
  if (buffers_.size() >= sweep_at_) {
    std::erase_if(buffers_, [](const auto& entry) { return entry.second.expired(); });
    sweep_at_ = 2 * buffers_.size() + 64;
  }
  BufferPointer buffer = buffers_[key].lock();
  if (!buffer) buffers_[key] = buffer = make();
  return buffer;
}

}  // namespace ulna::gpu
