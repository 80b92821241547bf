#include <algorithm>
#include <cstdlib>
#include <numeric>

#include <gtest/gtest.h>

#include "base/data_type.hpp"
#include "passes/passes.hpp"
#include "tests/support/graphs.hpp"

namespace ulna::test {
namespace {

/// Grows a graph with the operators that the passes look for, in any order.
class RandomNetwork : public Network {
 public:
  RandomNetwork(uint32_t seed, const Encoding& encoding) : Network(seed) {
    made_.push_back(
        input({encoding.type, {1 + below(2), 4, 3 + below(2), 6}, encoding.quantization}));
  }

  Graph grow() && {
    for (int64_t steps = 2 + below(20); steps > 0; --steps) {
      const ValueId x = any_value();
      const ValueId y = below(2) == 0 ? move(x) : compute(x);
      if (shape(y).elements() <= max_elements) made_.push_back(y);
    }
    ValueIds outputs{made_.back(), any_value()};
    return std::move(*this).finish(std::move(outputs));
  }

 private:
  static constexpr int64_t max_elements = 1000;

  int64_t below(int64_t limit) { return static_cast<int64_t>(random() % limit); }
  int any_axis(ValueId x) { return static_cast<int>(below(rank(x))); }
  ValueId any_value() { return below(4) > 0 ? made_.back() : made_[below(std::ssize(made_))]; }
  Rounding any_rounding() { return below(2) == 0 ? Rounding::nearest_even : Rounding::fixed_point; }
  Encoding any_int8() { return int8(0.02F * (1 + below(3)), static_cast<int32_t>(below(9)) - 4); }

  /// An operand that broadcasts to `x`.
  ValueId partner(ValueId x) {
    const ValueId other = made_[below(std::ssize(made_))];
    if (shape(other) == shape(x)) return relabel(other, info(x).quantization);
    Shape extents = shape(x);
    for (int64_t& extent : extents) extent = below(3) == 0 ? extent : 1;
    while (extents.rank() > 0 && below(3) == 0) extents.erase(0);
    return below(5) == 0 ? input({type(x), extents, info(x).quantization})
                         : weights(extents, encoding(x));
  }

  ValueId any_transposition(ValueId x) {
    Shape axes = shape(x);
    std::iota(axes.begin(), axes.end(), 0);
    for (int axis = 1; axis < axes.rank(); ++axis) {
      std::swap(axes[axis], axes[static_cast<int>(below(axis + 1))]);
    }
    return transpose(x, axes);
  }

  ValueId any_reshape(ValueId x) {
    Shape extents = shape(x);
    for (int64_t changes = 1 + below(2); changes > 0; --changes) {
      const auto axis = static_cast<int>(below(extents.rank()));
      if (axis > 0 && (below(2) == 0 || extents.rank() > 4)) {
        extents[axis - 1] *= extents[axis];
        extents.erase(axis);
      } else if (extents.rank() < 6) {
        const int64_t factor = std::gcd(extents[axis], 2 + below(2));
        extents[axis] /= factor;
        extents.insert(axis, factor);
      }
    }
    return reshape(x, extents);
  }

  ValueId any_padding(ValueId x) {
    op::Pad pad{Shape::filled(rank(x), 0), Shape::filled(rank(x), 0)};
    pad.before[any_axis(x)] = below(2);
    pad.after[any_axis(x)] = below(2);
    return add(pad, {x, scalar_like(x, below(3) > 0 ? info(x).quantization.zero_point() : -1)});
  }

  ValueId move(ValueId x) {
    const int axis = any_axis(x);
    const int64_t extent = shape(x)[axis];
    switch (below(12)) {
      case 0: return slice(x, axis, extent - 1, (extent + 1) / 2, -2);
      case 1: return concat({x, broadcast(partner(x), shape(x))}, axis);
      case 2: return add(op::Gather{axis}, {x, constant(indices({3}, {0, -1, below(2) - 1.0}))});
      case 3: return add(op::TopK{axis, (extent + 1) / 2}, {x});
      case 4: return any_padding(x);
      case 5:
      case 6:
      case 7: return any_reshape(x);
      default: return any_transposition(x);
    }
  }

  ValueId any_resize(ValueId x) {
    const auto sampling = [&](int axis) {
      const int64_t factor = 1 + below(2);
      return Sampling{shape(x)[axis] * factor, 2, -below(2), 2 * factor};
    };
    return add(op::Resize{static_cast<ResizeKind>(below(2)), sampling(1), sampling(2)}, {x});
  }

  ValueId windowed(ValueId x) {
    if (rank(x) != 4) return x;
    if (below(2) == 0) x = any_padding(x);
    if (below(4) == 0) x = any_resize(x);
    const int64_t size = std::ranges::min(shape(x)) > 1 ? 1 + below(2) : 1;
    switch (below(4)) {
      case 0: return conv(x, 4, size);
      case 1: return channels_first_conv(x, 4, size);
      default:
        return add(op::Pool{.kind = static_cast<PoolKind>(below(2)),
                            .window = Window::dense({size, size}),
                            .rounding = any_rounding()},
                   {x});
    }
  }

  ValueId product(ValueId x) {
    if (rank(x) < 2) return x;
    const Encoding stored = info(x).quantization ? int8(0.004F, 0) : encoding(x);
    const TensorInfo matrix{stored.type, {3, shape(x).back()}, stored.quantization};
    const ValueId b = below(3) == 0 ? input(matrix) : weights(matrix.shape, stored);
    if (below(2) == 0) return add(op::MatMul{.transposed_b = true}, {x, b});
    return add(op::MatMul{}, {x, transpose(b, {1, 0})});
  }

  ValueId activation(ValueId x) {
    const bool quantized = static_cast<bool>(info(x).quantization);
    ValueId y = quantized ? add(op::Dequantize{}, {x}) : x;
    const ValueId gate = unary(below(2) == 0 ? UnaryKind::sigmoid : UnaryKind::tanh, y);
    y = below(2) == 0 ? gate : binary(BinaryKind::multiply, y, gate);
    return quantized ? add(op::Quantize{any_rounding()}, {y}, any_int8()) : y;
  }

  ValueId compute(ValueId x) {
    const bool quantized = static_cast<bool>(info(x).quantization);
    const double limit = quantized ? 40 : 0.5;
    const Axes axes = Axes::only(any_axis(x));
    switch (below(12)) {
      case 0: return clamp(x, {-limit * below(2), limit * below(3)});
      case 1: return add(op::Reduce{below(2) ? ReduceKind::mean : ReduceKind::maximum, axes}, {x});
      case 2: return add(op::Softmax{any_axis(x)}, {x});
      case 3:
        if (quantized) return add(op::Rescale{.rounding = any_rounding()}, {x}, any_int8());
        return add(op::Normalize{axes, 0.5F}, {x, partner(x)});
      case 4: return activation(x);
      case 5: return product(x);
      case 6:
      case 7: return windowed(x);
      case 8: return binary(BinaryKind::maximum, partner(x), x);
      default: return add(op::Binary{static_cast<BinaryKind>(below(3))}, {x, partner(x)});
    }
  }

  ValueIds made_;
};

void expect_no_waste(const Graph& graph) {
  std::vector<bool> read(graph.values.size());
  for (const ValueId id : graph.outputs) read[index_of(id)] = true;
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) read[index_of(id)] = true;
  }
  for (const Node& node : graph.nodes) {
    EXPECT_TRUE(std::ranges::any_of(node.outputs, [&](ValueId id) { return read[index_of(id)]; }));
    EXPECT_FALSE(
        std::ranges::all_of(node.inputs, [&](ValueId id) { return graph.is_constant(id); }));
  }
}

/// Set ULNA_RANDOM_GRAPHS for a longer search.
void check_random_graphs(const Encoding& encoding, double tolerance) {
  const char* setting = std::getenv("ULNA_RANDOM_GRAPHS");
  const uint32_t count = setting ? std::stoul(setting) : 1000;
  for (uint32_t seed = 0; seed < count && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Graph before = RandomNetwork(seed, encoding).grow();
    const Graph after = simplify(Context(), before, {.exact = true});
    expect_equivalent(before, after, tolerance);
    expect_no_waste(after);
  }
}

TEST(RandomGraphs, FloatsStayClose) {
  check_random_graphs({DataType::float32}, 1e-4);
}

TEST(RandomGraphs, HalfFloatsStayClose) {
  check_random_graphs({DataType::float16}, 3e-2);
}

TEST(RandomGraphs, IntegersKeepEveryBit) {
  check_random_graphs(int8(0.03F, 3), 0);
}

}  // namespace
}  // namespace ulna::test
