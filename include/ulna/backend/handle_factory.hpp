#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <ulna/backend/tensor_handle.hpp>
#include <ulna/export.hpp>

namespace ulna {

/// What the handles of one factory can do.
struct HandleCapabilities {
  /// Whether `map` works, which a copy to or from them needs.
  bool mappable = true;
  /// Whether their strides may leave gaps. Padded handles have no sub-tensors, exports or imports.
  bool padded = false;
  /// Whether `make_sub_tensor` works. Then reshapes, slices and concatenation need no steps.
  bool sub_tensors = false;
  /// Of a sub-tensor's offset, in bytes.
  size_t sub_tensor_alignment = 1;
  MemorySource imports = MemorySource::none;
  MemorySource exports = MemorySource::none;
  /// Of host memory that they import. A power of two.
  size_t import_alignment = 1;
  /// Whether they copy from and to the objects of <ulna/gl.hpp>.
  bool copies_gl_objects = false;
};

/// Makes handles of one kind. Back ends that list the same factory pass tensors directly.
class ULNA_API TensorHandleFactory {
 public:
  virtual ~TensorHandleFactory() = default;

  virtual std::string id() const = 0;
  virtual HandleCapabilities capabilities() const { return {}; }

  /// A handle with no memory yet. `allocator` is the one to pass to `TensorHandle`'s constructor.
  virtual std::unique_ptr<TensorHandle> make(const TensorInfo& info,
                                             const std::shared_ptr<Allocator>& allocator) const = 0;
  /// A handle for the memory `offset` bytes into `parent`, whatever that is bound to at the time.
  virtual std::unique_ptr<TensorHandle> make_sub_tensor(TensorHandle& parent,
                                                        const TensorInfo& info, size_t offset,
                                                        const Shape& strides) const;
};

/// The factory of dense `HostTensorHandle`s, in which a run's inputs and outputs lie.
inline constexpr std::string_view host_factory_id = "host";

/// The handle factories of one session. It starts with the host's.
class ULNA_API HandleFactoryRegistry {
 public:
  HandleFactoryRegistry();

  /// Ignores null, and an id that it already has.
  void add(std::shared_ptr<const TensorHandleFactory> factory);
  /// Says that a back end which takes handles of `copy_id` also takes those of `import_id`, which
  /// can import memory that would otherwise be copied. They may be the same.
  void pair(std::string copy_id, std::string import_id);

  /// Both give null if there is none.
  const TensorHandleFactory* find(std::string_view id) const;
  const TensorHandleFactory* import_factory_for(std::string_view copy_id) const;

  const std::vector<std::shared_ptr<const TensorHandleFactory>>& factories() const {
    return factories_;
  }

 private:
  std::vector<std::shared_ptr<const TensorHandleFactory>> factories_;
  std::vector<std::pair<std::string, std::string>> pairs_;
};

}  // namespace ulna
