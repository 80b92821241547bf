#include "backends/cpu/kernels/fourier.hpp"

#include <bit>
#include <cmath>
#include <numbers>

#include "backends/cpu/rules.hpp"

namespace ulna::cpu {
namespace {

int64_t length_of(const NodeView& node) {
  const Shape& shape = node.input_info().shape;
  return shape[shape.rank() - 2];
}

Constant roots_of_unity(int64_t length, bool inverse) {
  const auto fill = [=](const Context& /*context*/, std::span<std::byte> bytes) {
    auto* parts = reinterpret_cast<float*>(bytes.data());
    const double turn = (inverse ? 2 : -2) * std::numbers::pi / static_cast<double>(length);
    for (int64_t i = 0; i < length / 2; ++i) {
      parts[2 * i] = static_cast<float>(std::cos(turn * static_cast<double>(i)));
      parts[2 * i + 1] = static_cast<float>(std::sin(turn * static_cast<double>(i)));
    }
  };
  return Constant::derived(Key{}.with("roots of unity", length, inverse), length * sizeof(float),
                           fill);
}

/// Gives each lane of a vector a signal of its own.
class Fourier final : public CpuWorkload {
 public:
  Fourier(const op::Fourier& op, const NodeView& node, const Target& target)
      : kernels_(*target.kernels),
        length_(length_of(node)),
        signals_(node.input_info().shape.elements() / (2 * length_)),
        scale_(op.inverse ? 1 / static_cast<float>(length_) : 1),
        roots_(roots_of_unity(length_, op.inverse).get(node.context())) {
    threads_ = target.threads_for(static_cast<double>(node.input_info().bytes()) / 2);
    traits_ = {.kernel = "fourier", .in_place = {0}};
    reserve_shares(2 * length_ * kernels_.floats.lanes * sizeof(float));
  }

 private:
  void compute(const Operands& operands) const override {
    const int64_t lanes = kernels_.floats.lanes;
    const int64_t signal_bytes = 2 * length_ * sizeof(float);
    parallel_for(
        operands.context, threads_, ceil_div(signals_, lanes), [&](int64_t task, int worker) {
          std::byte* turned = share_of(operands, worker);
          const int64_t count = std::min(lanes, signals_ - task * lanes);
          const int64_t offset = task * lanes * signal_bytes;
          kernels_.moves.transpose({data_of(operands.inputs[0]) + offset, signal_bytes, turned,
                                    4 * lanes, count, 2 * length_});
          kernels_.fourier.transform(reinterpret_cast<float*>(turned), length_, roots_.as<float>(),
                                     scale_);
          kernels_.moves.transpose({turned, 4 * lanes, data_of(operands.outputs[0]) + offset,
                                    signal_bytes, 2 * length_, count});
        });
  }

  const kernels::Kernels& kernels_;
  int64_t length_;
  int64_t signals_;
  float scale_;
  Buffer roots_;
};

Support check(const op::Fourier& /*op*/, const NodeView& node) {
  if (!std::has_single_bit(static_cast<uint64_t>(length_of(node)))) {
    return Support::no("takes only lengths that are powers of two");
  }
  return if_type(node.input_info().type == DataType::float32, node.input_info());
}

}  // namespace

Rules fourier_rules() {
  return {rule_for<op::Fourier>(construct<Fourier>, check)};
}

}  // namespace ulna::cpu
