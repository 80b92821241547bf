#include "bindings.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "os/dma_buf.hpp"

namespace ulna::compat {

struct Bindings::Mapping {
  /// Lasts as long as its result.
  static std::shared_ptr<const void> access(const std::shared_ptr<Mapping>& mapping) {
    {
      const std::scoped_lock lock(mapping->mutex);
      mapping->buffer->begin_access();
    }
    return {mapping.get(), [mapping](const void* /*itself*/) noexcept {
              const std::scoped_lock lock(mapping->mutex);
              try {
                mapping->buffer->end_access();
              } catch (const Error& error) {
                ARMNN_LOG(error) << error.what();
              }
            }};
  }

  std::unique_ptr<DmaBuf> buffer;
  std::mutex mutex;
};

size_t Bindings::place_of(armnn::LayerBindingId binding) const {
  const auto found = std::ranges::find(ports_, binding, &BindingPoint::id);
  check_argument(found != ports_.end(),
                 "there is no {} with binding id {}; use its layer's, or ask the parser for it",
                 role(), binding);
  return found - ports_.begin();
}

Bindings::Memory Bindings::open(armnn::LayerBindingId binding, const armnn::ConstTensor& tensor,
                                armnn::MemorySource source) const {
  const size_t place = place_of(binding);
  const BindingPoint& wanted = ports_[place];
  const armnn::DataType type = wanted.armnn_info().GetDataType();
  const bool is_symmetric =
      tensor.GetDataType() == armnn::DataType::QSymmS8 && type == armnn::DataType::QAsymmS8;
  check_argument(
      (tensor.GetDataType() == type || is_symmetric) && tensor.GetNumBytes() == wanted.info.bytes(),
      "{} {} is {} of {}, but got {} of {}; use its binding's TensorInfo", role(),
      quote(wanted.spec.name), counted(wanted.info.shape.elements(), "element"),
      GetDataTypeName(type), tensor.GetNumElements(), GetDataTypeName(tensor.GetDataType()));
  // Outputs come here as constant tensors too, and inputs are never written.
  void* const memory = const_cast<void*>(tensor.GetMemoryArea());
  check_argument(memory != nullptr, "the memory of {} {} is null", role(), quote(wanted.spec.name));
  if (source != armnn::MemorySource::DmaBuf) return {place, static_cast<std::byte*>(memory)};

  const auto mapping = std::make_shared<Mapping>();
  const int descriptor = *static_cast<const int*>(memory);
  mapping->buffer = DmaBuf::map(descriptor, 0, wanted.info.bytes());
  if (!mapping->buffer || (role_ == Role::output && !mapping->buffer->writable())) {
    throw armnn::MemoryImportException(
        text("descriptor {} is no dma-buf of {} bytes that {} {} can use", descriptor,
             wanted.info.bytes(), role(), quote(wanted.spec.name)));
  }
  return {place, mapping->buffer->data(), mapping};
}

unsigned Bindings::import(armnn::LayerBindingId binding, const armnn::ConstTensor& tensor,
                          armnn::MemorySource source) {
  Memory memory =
      open(binding, tensor, source == armnn::MemorySource::Undefined ? source_ : source);
  const std::scoped_lock lock(mutex_);
  imported_.emplace(next_id_, std::move(memory));
  return next_id_++;
}

void Bindings::clear(unsigned imported) {
  const std::scoped_lock lock(mutex_);
  check_argument(imported_.erase(imported) > 0, "there is no imported {} {}", role(), imported);
}

std::vector<Tensor> Bindings::bind(const armnn::InputTensors& given,
                                   const std::vector<unsigned>& imported) const {
  std::vector<Tensor> tensors(ports_.size());
  std::vector<int> counts(ports_.size());
  // A file may list one tensor as several outputs, which to Arm NN all have the first one's id.
  const auto repeats = [&](size_t place, size_t first) {
    const int index = ports_[first].spec.index;
    return role_ == Role::output && index >= 0 && ports_[place].spec.index == index;
  };
  const auto take = [&](const Memory& memory) {
    size_t place = memory.place;
    for (size_t other = place + 1; other < ports_.size() && counts[place] > 0; ++other) {
      if (repeats(other, place)) place = other;
    }
    const TensorInfo& info = ports_[place].info;
    tensors[place] = Tensor::borrow({info.type, info.shape}, std::span(memory.data, info.bytes()),
                                    memory.mapping ? Mapping::access(memory.mapping) : nullptr);
    ++counts[place];
  };
  for (const auto& [binding, tensor] : given) take(open(binding, tensor, source_));
  for (const unsigned id : imported) {
    const std::scoped_lock lock(mutex_);
    check_argument(imported_.contains(id), "there is no imported {} {}", role(), id);
    take(imported_.at(id));
  }
  for (size_t i = 0; i < ports_.size(); ++i) {
    for (size_t earlier = 0; earlier < i && counts[i] == 0; ++earlier) {
      if (!repeats(i, earlier)) continue;
      tensors[i] = Tensor(ports_[i].info.type, ports_[i].info.shape);
      counts[i] = 1;
    }
    check_argument(counts[i] == 1, "{} {} is given {} times; give each once", role(),
                   quote(ports_[i].spec.name), counts[i]);
  }
  return tensors;
}

}  // namespace ulna::compat
