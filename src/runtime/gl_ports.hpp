#pragma once

#include <span>

#include <ulna/backend/copy.hpp>
#include <ulna/gl.hpp>

namespace ulna {

/// The GL objects that stand in for some of a plan's inputs and outputs. Each list is empty, or has
/// null for the ports that are in host memory.
struct GlPorts {
  std::span<const GlOperand* const> inputs{};
  std::span<const GlOperand* const> outputs{};
};

/// `from` is a buffer or a texture.
inline void copy_from_gl(const GlOperand& from, TensorHandle& to) {
  if (const auto* buffer = std::get_if<GlBuffer>(&from)) return to.copy_from(*buffer);
  to.copy_from(std::get<GlTexture>(from));
}

/// The copy between a port and a device's handle, which in some runs never touches the host.
struct PortCopy final : Workload {
  void run(const Operands& operands) const override {
    TensorHandle& from = *operands.inputs[0];
    TensorHandle& to = *operands.outputs[0];
    if (object == nullptr) return copy_tensor(from, to, {}, operands.profiler);
    is_input ? copy_from_gl(*object, to) : from.copy_to(std::get<GlBuffer>(*object));
  }

  bool is_input = false;
  /// That of the present run, if it has one.
  const GlOperand* object = nullptr;
};

}  // namespace ulna
