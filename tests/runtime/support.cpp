#include "tests/runtime/support.hpp"

#include <ctime>

#include "backends/built_in.hpp"
#include "runtime/registry.hpp"

namespace ulna::test {
namespace {

constexpr int64_t most_elements = 150;

Tensor random_tensor(Random& random, const Shape& shape) {
  Tensor tensor(DataType::float32, shape);
  for (float& value : tensor.mutable_values<float>())
    value = static_cast<float>(random.between(-999, 999)) / 8;
  return tensor;
}

class GraphGrower {
 public:
  explicit GraphGrower(Random& random) : random_(random) {
    for (int inputs = random.between(1, 3); inputs > 0; --inputs) {
      const Shape shape{random.between(1, 2), random.between(1, 3), 2 * random.between(1, 3)};
      values_.push_back(builder_.input({DataType::float32, shape}));
    }
  }

  void grow() {
    const ValueId result = add_node(recent());
    if (builder_.shape(result).elements() <= most_elements) values_.push_back(result);
  }

  Graph finish() && {
    ValueIds outputs{values_.back()};
    for (int more = random_.between(0, 4); more > 0; --more)
      outputs.push_back(random_.pick(values_));
    if (random_.one_in(8)) outputs.push_back(builder_.constant(random_tensor(random_, {3})));
    return std::move(builder_).finish(std::move(outputs));
  }

 private:
  /// Mostly the newest, so that there are chains as well as long lifetimes.
  ValueId recent() { return random_.one_in(3) ? random_.pick(values_) : values_.back(); }

  int axis_of(ValueId x) {
    const int last = builder_.rank(x) - 1;
    return random_.one_in(2) ? last : random_.between(0, last);
  }

  ValueId changed(ValueId x) { return builder_.binary(BinaryKind::add, x, random_.between(1, 9)); }

  /// Another value of the same shape, but perhaps along `free_axis`.
  ValueId partner(ValueId x, int free_axis = -1) {
    ValueIds candidates;
    for (const ValueId other : values_) {
      Shape shape = builder_.shape(other);
      if (free_axis >= 0 && free_axis < shape.rank())
        shape[free_axis] = builder_.shape(x)[free_axis];
      if (shape == builder_.shape(x)) candidates.push_back(other);
    }
    if (random_.one_in(10)) return builder_.constant(random_tensor(random_, builder_.shape(x)));
    return random_.pick(candidates);
  }

  ValueId reshaped(ValueId x) {
    Shape shape = builder_.shape(x);
    const int axis = axis_of(x);
    if (shape.rank() > 2 && axis > 0) {
      shape[axis - 1] *= shape[axis];
      shape.erase(axis);
    } else if (shape.rank() < 4) {
      const int64_t factor = shape[axis] % 2 == 0 ? 2 : 1;
      shape[axis] /= factor;
      shape.insert(axis, factor);
    }
    return builder_.reshape(x, shape);
  }

  ValueId sliced(ValueId x) {
    const int axis = axis_of(x);
    const int64_t extent = builder_.shape(x)[axis];
    if (extent == 0) return x;
    if (random_.one_in(8)) return builder_.slice(x, axis, extent - 1, extent, -1);
    const int count = random_.one_in(40) ? 0 : random_.between(1, extent);
    return builder_.slice(x, axis, count > 0 ? random_.between(0, extent - count) : 0, count);
  }

  ValueId joined(ValueId x) {
    const int axis = axis_of(x);
    ValueIds parts{x};
    for (int more = random_.between(1, 2); more > 0; --more) {
      const ValueId part = partner(x, axis);
      parts.push_back(random_.one_in(4) ? part : changed(part));
      if (!builder_.is_constant(part)) values_.push_back(parts.back());
    }
    return builder_.concat(parts, axis);
  }

  ValueId add_node(ValueId x) {
    switch (random_.between(0, 12)) {
      case 0: return builder_.unary(UnaryKind::negate, x);
      case 1: return changed(x);
      case 2:
      case 3: return builder_.binary(BinaryKind::subtract, x, partner(x));
      case 4: return builder_.cast(builder_.cast(x, DataType::int32), DataType::float32);
      case 5: return builder_.transpose(x, random_.permutation(builder_.rank(x)));
      case 6: return builder_.add(op::TopK{0, builder_.shape(x)[0]}, {x});
      case 7: return reshaped(x);
      case 8:
      case 9: return sliced(x);
      default: return joined(x);
    }
  }

  Random& random_;
  Builder builder_{Context()};
  ValueIds values_;
};

}  // namespace

Graph random_graph(Random& random, int nodes) {
  GraphGrower grower(random);
  for (int i = 0; i < nodes; ++i) grower.grow();
  return std::move(grower).finish();
}

std::vector<Tensor> random_inputs(Random& random, const Graph& graph) {
  std::vector<Tensor> inputs;
  inputs.reserve(graph.inputs.size());
  for (const ValueId input : graph.inputs)
    inputs.push_back(random_tensor(random, graph.shape(input)));
  return inputs;
}

std::vector<Tensor> run(const Plan& plan, const std::vector<Tensor>& inputs, Profiler* profiler) {
  std::vector<Tensor> outputs;
  outputs.reserve(plan.graph().outputs.size());
  for (const ValueId output : plan.graph().outputs) outputs.emplace_back(plan.graph().info(output));
  plan.execute(Context(), inputs, outputs, profiler);
  return outputs;
}

bool same_bits(const std::vector<Tensor>& a, const std::vector<Tensor>& b) {
  return std::ranges::equal(a, b, [](const Tensor& x, const Tensor& y) {
    return x.info() == y.info() && std::ranges::equal(x.bytes(), y.bytes());
  });
}

Graph chain(std::initializer_list<UnaryKind> kinds) {
  Builder builder{Context()};
  ValueId value = builder.input(floats);
  for (const UnaryKind kind : kinds) value = builder.unary(kind, value);
  return std::move(builder).finish({value});
}

Graph sandwich() {
  return chain({UnaryKind::abs, UnaryKind::negate, UnaryKind::floor});
}

PlanReport checked_report(const Options& options, const Graph& graph) {
  const Plan plan(Context(), make_runtime(options, built_in_backends()), graph);
  for (int seed = 0; seed < 2; ++seed) {
    Random random(seed);
    const std::vector<Tensor> inputs = random_inputs(random, graph);
    const std::vector<Tensor> expected = evaluate_graph(graph, inputs);
    EXPECT_TRUE(same_bits(run(plan, inputs), expected)) << to_string(graph);
    EXPECT_TRUE(same_bits(evaluate_graph(graph, inputs), expected)) << "an input was overwritten";
  }
  return plan.report();
}

std::vector<std::string> steps_of(const PlanReport& report) {
  std::vector<std::string> steps;
  steps.reserve(report.steps.size());
  for (const PlanReport::Step& step : report.steps) {
    steps.push_back(step.op + " " + (step.kernel == "alias" ? step.kernel : step.backend));
  }
  return steps;
}

Tensor random_floats(Random& random, const Shape& shape) {
  Tensor tensor(DataType::float32, shape);
  for (float& value : tensor.mutable_values<float>())
    value = static_cast<float>(random.between(-64, 64)) / 64;
  return tensor;
}

Shape image_shape(int64_t side) {
  return {1, side, side, 8};
}

Model classifier(int64_t side) {
  Random random(0);
  GraphBuilder graph;
  const auto convolve = [&](GraphBuilder::Value x, const Shape& weights) {
    return graph.relu(graph.convolution(x, graph.constant(random_floats(random, weights)), {},
                                        {.pad_to_same = true}));
  };
  const auto image = graph.input("image", {DataType::float32, image_shape(side)});
  const auto stem = convolve(graph.reshape(image, {side, 1, side, 8}), {16, 3, 3, 8});
  const auto branch = convolve(convolve(stem, {16, 3, 3, 1}), {16, 1, 1, 16});
  const auto joined = graph.concat({graph.add(stem, branch), convolve(branch, {8, 1, 1, 16})}, -1);
  const auto flat = graph.reshape(graph.max_pool(joined, {1, side}), {1, -1});
  const auto logits =
      graph.fully_connected(flat, graph.constant(random_floats(random, {10, side * 24})));
  graph.output("scores", graph.reshape(graph.softmax(logits), {10}));
  return graph.build();
}

double cpu_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) * 1e-9;
}

std::shared_ptr<const Runtime> runtime_for(const Options& options) {
  return make_runtime(options, built_in_backends());
}

}  // namespace ulna::test
