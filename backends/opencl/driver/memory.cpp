#include "driver/memory.hpp"

#include "base/tensor_info.hpp"
#include "driver/api.hpp"

namespace ulna::opencl {
namespace {

constexpr const char* import_factory_id = "opencl_import";
/// Drivers copy the host's memory unless it starts a cache line.
constexpr size_t import_alignment = 64;

class DeviceAllocator final : public Allocator {
 public:
  explicit DeviceAllocator(const Device& device) : device_(device) {}

  std::shared_ptr<void> allocate(size_t bytes, size_t /*alignment*/) override {
    return device_.allocate(bytes);
  }

 private:
  const Device& device_;
};

/// Part of a buffer: one that it is bound to, one that it imports, or that of its parent.
class Handle final : public TensorHandle {
 public:
  Handle(const Device& device, TensorInfo info, std::shared_ptr<Allocator> allocator,
         MemorySource imports)
      : TensorHandle(std::move(allocator)),
        device_(device),
        info_(std::move(info)),
        imports_(imports) {}
  Handle(Handle& parent, TensorInfo info, size_t offset)
      : device_(parent.device_),
        info_(std::move(info)),
        parent_(&parent),
        bound_{.offset = offset} {}

  const TensorInfo& info() const override { return info_; }
  const Shape& strides() const override { return strides_; }
  TensorHandle* parent() const override { return parent_; }

  Place place() const {
    if (parent_ != nullptr) {
      Place place = parent_->place();
      place.offset += bound_.offset;
      return place;
    }
    return imported_.memory() != nullptr ? Place{&imported_, 0, true} : bound_;
  }

  void bind(const MemoryRegion& region) override {
    bound_ = {static_cast<const DeviceBuffer*>(region.buffer), region.offset};
  }

  /// Always blocks: it isn't on the queue that a stream waits for.
  std::byte* map(bool /*blocking*/) override {
    if (maps_ == 0 && info_.bytes() > 0) {
      cl_int status = CL_SUCCESS;
      mapped_ =
          transfers().enqueueMapBuffer(place().buffer->memory, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE,
                                       place().offset, info_.bytes(), nullptr, nullptr, &status);
      check(status, "mapping a tensor");
    }
    ++maps_;
    return static_cast<std::byte*>(mapped_);
  }

  void unmap() override {
    if (--maps_ > 0 || mapped_ == nullptr) return;
    cl::Event done;
    check(transfers().enqueueUnmapMemObject(place().buffer->memory, std::exchange(mapped_, nullptr),
                                            nullptr, &done),
          "unmapping a tensor");
    check(done.wait(), "unmapping a tensor");
  }

  MemorySource import_sources() const override { return imports_; }

  bool import(const ExternalMemory& memory) override {
    if ((memory.source & imports_) != MemorySource::host || memory.bytes < info_.bytes() ||
        reinterpret_cast<uintptr_t>(memory.address) % import_alignment != 0) {
      return false;
    }
    cl_int status = CL_SUCCESS;
    cl::Buffer wrapped(device_.driver().context, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR,
                       info_.bytes(), memory.address, &status);
    if (status == CL_SUCCESS) imported_.memory = std::move(wrapped);
    return status == CL_SUCCESS;
  }

  void unimport() override { imported_ = {}; }

 private:
  const cl::CommandQueue& transfers() const { return device_.driver().transfers; }

  const Device& device_;
  TensorInfo info_;
  Shape strides_ = dense_strides(info_.shape, static_cast<int64_t>(size_of(info_.type)));
  MemorySource imports_ = MemorySource::none;
  Handle* parent_ = nullptr;
  Place bound_;
  DeviceBuffer imported_;
  void* mapped_ = nullptr;
  int maps_ = 0;
};

class Factory final : public TensorHandleFactory {
 public:
  Factory(const Device& device, MemorySource imports) : device_(device), imports_(imports) {}

  std::string id() const override {
    return imports_ == MemorySource::none ? factory_id : import_factory_id;
  }

  HandleCapabilities capabilities() const override {
    return {.sub_tensors = imports_ == MemorySource::none,
            .imports = imports_,
            .import_alignment = import_alignment};
  }

  std::unique_ptr<TensorHandle> make(const TensorInfo& info,
                                     const std::shared_ptr<Allocator>& allocator) const override {
    return std::make_unique<Handle>(device_, info, allocator, imports_);
  }

  /// No workload takes strided operands, so every sub-tensor is dense.
  std::unique_ptr<TensorHandle> make_sub_tensor(TensorHandle& parent, const TensorInfo& info,
                                                size_t offset,
                                                const Shape& /*strides*/) const override {
    return std::make_unique<Handle>(static_cast<Handle&>(parent), info, offset);
  }

 private:
  const Device& device_;
  MemorySource imports_;
};

}  // namespace

std::shared_ptr<Allocator> make_allocator(const Device& device) {
  return std::make_shared<DeviceAllocator>(device);
}

void add_factories(const Device& device, HandleFactoryRegistry& registry) {
  registry.add(std::make_shared<Factory>(device, MemorySource::none));
  if (!device.traits().shares_host_memory) return;
  registry.add(std::make_shared<Factory>(device, MemorySource::host));
  registry.pair(factory_id, import_factory_id);
}

Place place_of(const TensorHandle& handle) {
  return static_cast<const Handle&>(handle).place();
}

}  // namespace ulna::opencl
