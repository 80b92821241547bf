#include <algorithm>
#include <cstring>

#include "gles/device.hpp"

namespace ulna::gles {
namespace {

/// The most that passes through a staging buffer at once.
constexpr size_t staging_bytes = 4 << 20;

/// Part of the buffer that is bound to `target`.
std::byte* map_start(GLenum target, size_t bytes, GLbitfield access) {
  void* const address = glMapBufferRange(target, 0, static_cast<GLsizeiptr>(bytes), access);
  if (address != nullptr) return static_cast<std::byte*>(address);
  throw Error(ErrorKind::out_of_memory,
              "the device can't map a tensor; try smaller inputs, or the cpu back end");
}

/// Part of a buffer: one that it is bound to, or that of its parent.
class Handle final : public TensorHandle, private Transfers {
 public:
  Handle(GlDevice& device, TensorInfo info, std::shared_ptr<Allocator> allocator)
      : TensorHandle(std::move(allocator)), device_(device), info_(std::move(info)) {}
  Handle(Handle& parent, TensorInfo info, size_t offset)
      : device_(parent.device_),
        info_(std::move(info)),
        parent_(&parent),
        bound_{.offset = offset} {}

  const TensorInfo& info() const override { return info_; }
  const Shape& strides() const override { return strides_; }
  TensorHandle* parent() const override { return parent_; }

  Place place() const {
    if (parent_ == nullptr) return bound_;
    const Place whole = parent_->place();
    return {whole.buffer, whole.offset + bound_.offset};
  }

  void bind(const MemoryRegion& region) override {
    const auto* buffer = static_cast<const gpu::DeviceBuffer*>(region.buffer);
    bound_ = {static_cast<const StorageBuffer*>(buffer), region.offset};
  }

  /// Always blocks.
  std::byte* map(bool /*blocking*/) override {
    if (info_.bytes() == 0) return nullptr;
    const Place own = bound_place();
    std::byte* address = nullptr;
    device_.thread().call("mapping a tensor", [&] {
      device_.finish();
      if (own.buffer->maps == 0) own.buffer->mapped = map_whole(*own.buffer);
      ++own.buffer->maps;
      address = own.buffer->mapped + own.offset;
    });
    return address;
  }

  void unmap() override {
    if (info_.bytes() == 0) return;
    const Place own = bound_place();
    device_.thread().call("unmapping a tensor", [&] {
      glBindBuffer(GL_COPY_WRITE_BUFFER, own.buffer->name);
      glFlushMappedBufferRange(GL_COPY_WRITE_BUFFER, static_cast<GLintptr>(own.offset),
                               static_cast<GLsizeiptr>(info_.bytes()));
      if (--own.buffer->maps == 0) device_.unmap(GL_COPY_WRITE_BUFFER);
    });
  }

  /// GL can't copy within a buffer that is mapped.
  Transfers* transfers() override { return bound_place().buffer->maps == 0 ? this : nullptr; }

  void copy_from(const GlBuffer& buffer) override {
    copy_buffer(device_, buffer, place(), info_.bytes());
  }
  void copy_to(const GlBuffer& buffer) override {
    copy_buffer(device_, place(), buffer, info_.bytes());
  }
  void copy_from(const GlTexture& texture) override {
    copy_picture(device_, texture, place(), info_);
  }

 private:
  void upload(std::span<const std::byte> from) override { device_.write(bound_place(), from); }
  void download(std::span<std::byte> to) override { device_.read(bound_place(), to); }

  Place bound_place() const {
    if (place().buffer != nullptr) return place();
    throw Error(ErrorKind::invalid_argument,
                "the tensor has no memory; allocate it, or acquire its group");
  }

  static std::byte* map_whole(const StorageBuffer& buffer) {
    glBindBuffer(GL_COPY_WRITE_BUFFER, buffer.name);
    return map_start(GL_COPY_WRITE_BUFFER, buffer.bytes,
                     GL_MAP_READ_BIT | GL_MAP_WRITE_BIT | GL_MAP_FLUSH_EXPLICIT_BIT);
  }

  GlDevice& device_;
  TensorInfo info_;
  Shape strides_ = dense_strides(info_.shape, static_cast<int64_t>(size_of(info_.type)));
  Handle* parent_ = nullptr;
  Place bound_;
};

class Factory final : public TensorHandleFactory {
 public:
  explicit Factory(GlDevice& device) : device_(device) {}

  std::string id() const override { return backend_id; }

  HandleCapabilities capabilities() const override {
    return {
        .sub_tensors = true, .sub_tensor_alignment = place_alignment, .copies_gl_objects = true};
  }

  std::unique_ptr<TensorHandle> make(const TensorInfo& info,
                                     const std::shared_ptr<Allocator>& allocator) const override {
    return std::make_unique<Handle>(device_, info, allocator);
  }

  /// No workload takes strided operands, so every sub-tensor is dense.
  std::unique_ptr<TensorHandle> make_sub_tensor(TensorHandle& parent, const TensorInfo& info,
                                                size_t offset,
                                                const Shape& /*strides*/) const override {
    return std::make_unique<Handle>(static_cast<Handle&>(parent), info, offset);
  }

 private:
  GlDevice& device_;
};

}  // namespace

StorageBuffer::~StorageBuffer() {
  thread->clean_up([&] { glDeleteBuffers(1, &name); });
}

std::shared_ptr<StorageBuffer> GlDevice::create_buffer(size_t bytes, GLenum usage,
                                                       std::span<const std::byte> content) const {
  check_buffer(bytes);
  auto buffer = std::make_shared<StorageBuffer>(thread_);
  buffer->bytes = static_cast<size_t>(round_up(bytes, place_alignment)) + buffer_slack;
  thread_->call("allocating a buffer", [&] {
    glGenBuffers(1, &buffer->name);
    glBindBuffer(GL_COPY_WRITE_BUFFER, buffer->name);
    glBufferData(GL_COPY_WRITE_BUFFER, static_cast<GLsizeiptr>(buffer->bytes), nullptr, usage);
    if (!content.empty())
      glBufferSubData(GL_COPY_WRITE_BUFFER, 0, std::ssize(content), content.data());
  });
  return buffer;
}

std::shared_ptr<gpu::DeviceBuffer> GlDevice::make_buffer(size_t bytes) const {
  return create_buffer(bytes, GL_DYNAMIC_COPY);
}

gpu::BufferPointer GlDevice::upload(std::span<const std::byte> bytes) const {
  return create_buffer(bytes.size(), GL_STATIC_DRAW, bytes);
}

// A driver says so if the content has been corrupted meanwhile.
void GlDevice::unmap(GLenum target) const {
  if (glUnmapBuffer(target) == GL_FALSE) thread_->fail_as_lost();
}

void GlDevice::make_staging() {
  std::call_once(has_staging_, [&] {
    inbound_ = create_buffer(staging_bytes, GL_STREAM_DRAW);
    outbound_ = create_buffer(staging_bytes, GL_STREAM_READ);
  });
}

void GlDevice::write(Place to, std::span<const std::byte> bytes) {
  make_staging();
  thread_->call("taking a tensor", [&] {
    glBindBuffer(GL_COPY_READ_BUFFER, inbound_->name);
    glBindBuffer(GL_COPY_WRITE_BUFFER, to.buffer->name);
    for (size_t done = 0; done < bytes.size(); done += staging_bytes) {
      const size_t count = std::min(bytes.size() - done, staging_bytes);
      std::memcpy(
          map_start(GL_COPY_READ_BUFFER, count, GL_MAP_WRITE_BIT | GL_MAP_INVALIDATE_RANGE_BIT),
          &bytes[done], count);
      unmap(GL_COPY_READ_BUFFER);
      copy_bound(0, to.offset + done, count);
    }
  });
}

void GlDevice::read(Place from, std::span<std::byte> bytes) {
  make_staging();
  thread_->call("handing back a tensor", [&] {
    glBindBuffer(GL_COPY_READ_BUFFER, from.buffer->name);
    for (size_t done = 0; done < bytes.size(); done += staging_bytes) {
      const size_t count = std::min(bytes.size() - done, staging_bytes);
      glBindBuffer(GL_COPY_WRITE_BUFFER, outbound_->name);
      copy_bound(from.offset + done, 0, count);
      // Without a receipt, a dropped copy would hand back an earlier result.
      finish();
      glBindBuffer(GL_COPY_WRITE_BUFFER, outbound_->name);
      std::memcpy(&bytes[done], map_start(GL_COPY_WRITE_BUFFER, count, GL_MAP_READ_BIT), count);
      unmap(GL_COPY_WRITE_BUFFER);
    }
  });
}

// They go in a uniform block, which leaves all four storage blocks for tensors but pads its arrays.
gpu::BufferPointer GlDevice::upload_parameters(const gpu::Kernel& kernel,
                                               std::span<const std::byte> bytes) const {
  const auto& program = static_cast<const Program&>(kernel);
  if (program.word_offsets.size() * sizeof(GLint) != bytes.size()) {
    throw Error(
        ErrorKind::backend,
        gpu::text("the driver finds {} parameters in the kernel {}, which has {}; update "
                  "it, or use the cpu back end",
                  program.word_offsets.size(), program.kernel, bytes.size() / sizeof(GLint)));
  }
  std::vector<std::byte> block(program.block_bytes);
  for (size_t word = 0; word < program.word_offsets.size(); ++word)
    std::memcpy(&block.at(program.word_offsets[word]), &bytes[word * sizeof(GLint)], sizeof(GLint));
  return upload(block);
}

void GlDevice::add_factories(HandleFactoryRegistry& registry) {
  registry.add(std::make_shared<Factory>(*this));
}

Place place_of(const TensorHandle& handle) {
  return static_cast<const Handle&>(handle).place();
}

}  // namespace ulna::gles
