#include <algorithm>
#include <array>
#include <utility>

#include <ulna/backend/host_handle.hpp>

#include "opencl/device.hpp"

namespace ulna::opencl {
namespace {

constexpr const char* import_factory_id = "opencl_import";
/// Drivers copy the host's memory unless it starts a cache line.
constexpr size_t import_alignment = 64;

/// Part of a buffer: one that it is bound to, one that it imports, or that of its parent.
class Handle final : public TensorHandle, private Transfers {
 public:
  Handle(const ClDevice& device, TensorInfo info, std::shared_ptr<Allocator> allocator,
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
    if (imported_.memory() == nullptr) return bound_;
    return {&imported_, external_.offset, !is_imported_by_arm()};
  }

  void bind(const MemoryRegion& region) override {
    const auto* buffer = static_cast<const gpu::DeviceBuffer*>(region.buffer);
    bound_ = {static_cast<const ClBuffer*>(buffer), region.offset};
  }

  /// Always blocks: it isn't on the queue that a stream waits for.
  std::byte* map(bool blocking) override {
    if (is_imported_by_arm()) return host_view().map(blocking);
    if (maps_ == 0 && info_.bytes() > 0) {
      cl_int status = CL_SUCCESS;
      mapped_ =
          queue().enqueueMapBuffer(place().buffer->memory, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE,
                                   place().offset, info_.bytes(), nullptr, nullptr, &status);
      check(status, "mapping a tensor");
    }
    ++maps_;
    return static_cast<std::byte*>(mapped_);
  }

  void unmap() override {
    if (is_imported_by_arm()) return host_view().unmap();
    if (--maps_ > 0 || mapped_ == nullptr) return;
    cl::Event done;
    check(queue().enqueueUnmapMemObject(place().buffer->memory, std::exchange(mapped_, nullptr),
                                        nullptr, &done),
          "unmapping a tensor");
    check(done.wait(), "unmapping a tensor");
  }

  Transfers* transfers() override {
    return device_.driver().can.shares_host_memory || is_imported_by_arm() || maps_ > 0 ? nullptr
                                                                                        : this;
  }

  bool import(const ExternalMemory& memory) override {
    const bool is_host = memory.source == MemorySource::host;
    const size_t start = is_host ? reinterpret_cast<uintptr_t>(memory.address) : memory.offset;
    if ((memory.source & imports_) == MemorySource::none || memory.bytes < info_.bytes() ||
        start % import_alignment != 0 ||
        (!is_host && start > device_.traits().largest_buffer - info_.bytes())) {
      return false;
    }
    cl::Buffer wrapped = wrap(memory);
    if (wrapped() == nullptr) return false;
    unimport();
    imported_.memory = std::move(wrapped);
    external_ = is_host ? ExternalMemory::host(memory.address, memory.bytes) : memory;
    return true;
  }

  void unimport() override {
    imported_ = {};
    host_view_.reset();
  }

 private:
  void upload(std::span<const std::byte> from) override {
    check(queue().enqueueWriteBuffer(place().buffer->memory, CL_FALSE, place().offset, from.size(),
                                     from.data()),
          "taking a tensor");
    // Kernels are on another queue, and even a blocking write may return before it has landed.
    check(queue().finish(), "taking a tensor");
  }

  void download(std::span<std::byte> to) override {
    check(queue().enqueueReadBuffer(place().buffer->memory, CL_TRUE, place().offset, to.size(),
                                    to.data()),
          "handing back a tensor");
  }

  /// Null if the driver won't have it.
  cl::Buffer wrap(ExternalMemory memory) const {
    const Driver& driver = device_.driver();
    if (driver.can.import_arm == nullptr)
      return {driver.context, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, info_.bytes(),
              memory.address};
    const bool is_host = memory.source == MemorySource::host;
    const std::array<cl_import_properties_arm, 3> properties{
        CL_IMPORT_TYPE_ARM, is_host ? CL_IMPORT_TYPE_HOST_ARM : CL_IMPORT_TYPE_DMA_BUF_ARM, 0};
    return cl::Buffer(
        driver.can.import_arm(driver.context(), CL_MEM_READ_WRITE, properties.data(),
                              is_host ? static_cast<void*>(memory.address) : &memory.descriptor,
                              (is_host ? 0 : memory.offset) + info_.bytes(), nullptr));
  }

  bool is_imported_by_arm() const {
    return imported_.memory() != nullptr && device_.driver().can.import_arm != nullptr;
  }

  /// The driver can't map such memory, but the host has its own way to it.
  TensorHandle& host_view() {
    if (host_view_) return *host_view_;
    auto view = std::make_unique<OwningTensorHandle>(info_);
    if (!view->import(external_)) check(CL_MAP_FAILURE, "mapping an imported tensor");
    return *(host_view_ = std::move(view));
  }

  const cl::CommandQueue& queue() const { return device_.driver().transfers; }

  const ClDevice& device_;
  TensorInfo info_;
  Shape strides_ = dense_strides(info_.shape, static_cast<int64_t>(size_of(info_.type)));
  MemorySource imports_ = MemorySource::none;
  Handle* parent_ = nullptr;
  Place bound_;
  ClBuffer imported_;
  ExternalMemory external_;
  std::unique_ptr<TensorHandle> host_view_;
  void* mapped_ = nullptr;
  int maps_ = 0;
};

class Factory final : public TensorHandleFactory {
 public:
  Factory(const ClDevice& device, MemorySource imports) : device_(device), imports_(imports) {}

  std::string id() const override {
    return imports_ == MemorySource::none ? backend_id : import_factory_id;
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
  const ClDevice& device_;
  MemorySource imports_;
};

}  // namespace

std::shared_ptr<ClBuffer> ClDevice::create_buffer(cl_mem_flags flags, size_t bytes,
                                                  const void* content) const {
  check_buffer(bytes);
  cl_int status = CL_SUCCESS;
  auto buffer = std::make_shared<ClBuffer>();
  buffer->memory = cl::Buffer(driver().context, flags, std::max<size_t>(bytes, 1),
                              const_cast<void*>(content), &status);
  check(status, "allocating a buffer");
  return buffer;
}

std::shared_ptr<gpu::DeviceBuffer> ClDevice::make_buffer(size_t bytes) const {
  // Where memory is shared, this lets a map skip its copy.
  const cl_mem_flags visible = driver_.can.shares_host_memory ? CL_MEM_ALLOC_HOST_PTR : 0;
  return create_buffer(CL_MEM_READ_WRITE | visible, bytes, nullptr);
}

gpu::BufferPointer ClDevice::upload(std::span<const std::byte> bytes) const {
  return create_buffer(CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, bytes.size(), bytes.data());
}

void ClDevice::add_factories(HandleFactoryRegistry& registry) {
  registry.add(std::make_shared<Factory>(*this, MemorySource::none));
  if (driver_.can.imports == MemorySource::none) return;
  registry.add(std::make_shared<Factory>(*this, driver_.can.imports));
  registry.pair(backend_id, import_factory_id);
}

Place place_of(const TensorHandle& handle) {
  return static_cast<const Handle&>(handle).place();
}

}  // namespace ulna::opencl
