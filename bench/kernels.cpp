// Times single layers on one thread, as a share of what a loop of bare multiplies reaches in the
// same run, and then products with quantised weights. The arguments are instruction sets; by
// default, all that the processor has.

#include "backends/cpu/kernels/kernels.hpp"

#include <algorithm>
#include <chrono>
#include <iostream>
#include <random>

#include <ulna/session.hpp>

#include "backends/built_in.hpp"
#include "backends/cpu/kernels/isa.hpp"
#include "base/text.hpp"
#include "graph/block_matrix.hpp"
#include "graph/builder.hpp"
#include "runtime/plan.hpp"
#include "runtime/registry.hpp"

namespace ulna {
namespace {

struct Layer {
  std::string_view name;
  /// Of the square input.
  int64_t side;
  int64_t channels;
  int64_t filters;
  Shape window{1, 1};
  int64_t groups = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
};

const std::vector<Layer>& layers() {
  static const std::vector<Layer> all{
      {"matrix 1024x1024x1024", 32, 1024, 1024},
      {"matrix 16x384x1536", 4, 384, 1536},
      {"1x1, 24 to 144", 56, 24, 144},
      {"1x1, 117 to 59", 28, 117, 59},
      {"3x3, 128 to 128", 28, 128, 128, {3, 3}},
      {"3x3 dilated, 128 to 128", 28, 128, 128, {3, 3}, 1, 1, 2},
      {"3x3 in 32 groups of 4", 56, 128, 128, {3, 3}, 32},
      {"3x3 in 32 groups of 16", 14, 512, 512, {3, 3}, 32},
      {"5x5, 48 to 64", 35, 48, 64, {5, 5}},
      {"1x7, 128 to 128", 17, 128, 128, {1, 7}},
      {"7x7 stride 2, 3 to 64", 224, 3, 64, {7, 7}, 1, 2},
      {"depthwise 3x3, 192", 28, 192, 192, {3, 3}, 192},
      {"depthwise 5x5, 120", 28, 120, 120, {5, 5}, 120},
      {"depthwise 7x7, 192", 28, 192, 192, {7, 7}, 192},
  };
  return all;
}

Tensor random_tensor(const TensorInfo& info) {
  std::mt19937 random(1);
  const Tensor tensor(info);
  if (info.type == DataType::float32) {
    std::normal_distribution<float> normal;
    for (float& value : tensor.mutable_values<float>()) value = normal(random);
  } else {
    for (std::byte& value : tensor.mutable_bytes()) value = static_cast<std::byte>(random());
  }
  return tensor;
}

Graph graph_of(const Layer& layer, DataType type) {
  const auto scaled = [&](float scale) {
    return type == DataType::float32 ? Quantization{} : Quantization(scale, 0);
  };
  Window window = Window::dense(layer.window);
  window.stride = {layer.stride, layer.stride};
  window.dilation = {layer.dilation, layer.dilation};
  window.pad_before = window.pad_after = {window.reach(0) / 2, window.reach(1) / 2};
  const Shape filters{layer.filters, layer.window[0], layer.window[1],
                      layer.channels / layer.groups};

  Builder builder{Context()};
  const ValueId input =
      builder.input({type, {1, layer.side, layer.side, layer.channels}, scaled(1)});
  const ValueId weights = builder.constant(random_tensor({type, filters, scaled(1)}));
  const ValueId output =
      builder.add(op::Conv{window, layer.groups}, {input, weights}, Encoding{type, scaled(2000)});
  return std::move(builder).finish({output});
}

/// Billions each second of whatever `work` counts.
template <class Work>
double rate_of(Work work) {
  const auto start = std::chrono::steady_clock::now();
  const auto count = static_cast<double>(work());
  return count /
         std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count();
}

Plan plan_on(const kernels::Isa& isa, Graph graph) {
  const Options options{.backends = {"cpu"}, .threads = 1, .isa = std::string(isa.name)};
  return {Context(), make_runtime(options, built_in_backends()), std::move(graph)};
}

std::string measure(const Layer& layer, DataType type, const kernels::Isa& isa) {
  const Graph graph = graph_of(layer, type);
  const Tensor input = random_tensor(graph.info(graph.inputs[0]));
  const Tensor output(graph.info(graph.outputs[0]));
  const Plan plan = plan_on(isa, graph);
  const auto products =
      static_cast<int64_t>(output.size()) * layer.window.elements() * layer.channels / layer.groups;
  const kernels::Kernels& set = *isa.kernels;
  const kernels::DotKernels& integers = set.bytes != nullptr ? *set.bytes : set.shorts;
  const kernels::DotKernels& dots = type == DataType::float32 ? set.floats : integers;

  // The two take turns for equal spells, so that both meet the same clock speed and neighbours.
  const int64_t runs = std::max<int64_t>(200'000'000 / products, 1);
  const int64_t steps = runs * products / dots.spin(1);
  std::vector<std::pair<double, double>> rounds(11);
  for (auto& [share, rate] : rounds) {
    rate = rate_of([&] {
      for (int64_t i = 0; i < runs; ++i) plan.execute(Context(), {&input, 1}, {&output, 1});
      return runs * products;
    });
    share = 100 * rate / rate_of([&] { return dots.spin(steps); });
  }
  std::ranges::sort(rounds);
  const auto [share, rate] = rounds[rounds.size() / 2];
  return text("{:8.0f}{:5.0f}%", rate, share);
}

/// Billions of products each second, for `rows` by a matrix in blocks of 32 that stays in the
/// caches.
double measure_blocks(int bits, op::InputPrecision precision, int64_t rows,
                      const kernels::Isa& isa) {
  constexpr int64_t side = 1024;
  const op::BlockFormat format{bits, 32, side};
  Builder builder{Context()};
  const Term x(builder, builder.input({DataType::float32, {rows, side}}));
  const BlockMatrix matrix{
      format,
      x.constant(random_tensor({DataType::uint8, {side, format.blocks(), format.block_bytes()}})),
      x.filled({side, format.blocks()}, 0.5), x.scalar(1 << (bits - 1))};
  const ValueId y = matrix.multiply(x, precision);
  const Plan plan = plan_on(isa, std::move(builder).finish({y}));

  const Tensor input = random_tensor({DataType::float32, {rows, side}});
  const Tensor output(input.info());
  double best = 0;
  for (int64_t done = 0; done < 1024; done += rows) {
    best = std::max(best, rate_of([&] {
                      plan.execute(Context(), {&input, 1}, {&output, 1});
                      return rows * side * side;
                    }));
  }
  return best;
}

}  // namespace
}  // namespace ulna

int main(int argc, char** argv) try {
  using namespace ulna;
  std::vector<std::string> names(argv + 1, argv + argc);
  for (const std::string& name : names.empty() ? instruction_sets() : names) {
    const kernels::Isa& isa = kernels::find_isa(name);
    std::cout << text("{:<26}{:>14}{:>14}\n", isa.name, std::string_view("fp32 GMAC/s"),
                      std::string_view("int8 GMAC/s"));
    for (const Layer& layer : layers()) {
      std::cout << text("  {:<24}{}{}\n", layer.name, measure(layer, DataType::float32, isa),
                        measure(layer, DataType::int8, isa));
    }
    for (const int bits : {4, 8}) {
      for (const int rows : {1, 128}) {
        std::cout << text("  {:<24}{:8.0f}{:14.0f}\n", text("{}-bit {}x1024x1024", bits, rows),
                          measure_blocks(bits, op::InputPrecision::floats, rows, isa),
                          measure_blocks(bits, op::InputPrecision::int8_blocks, rows, isa));
      }
    }
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
