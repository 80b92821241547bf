#include "tests/support/graphs.hpp"

#include <algorithm>
#include <cmath>

#include <gtest/gtest.h>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "ops/op.hpp"
#include "ops/shapes.hpp"

namespace ulna::test {

Tensor tensor(const Encoding& encoding, const Shape& shape, const Values& values) {
  check_argument(shape.elements() == std::ssize(values), "{} doesn't suit the values", shape);
  Tensor result({encoding.type, shape, encoding.quantization});
  store_elements(encoding.type, values, result.mutable_bytes().data());
  return result;
}

Tensor floats(const Shape& shape, const Values& values) {
  return tensor({}, shape, values);
}

Tensor indices(const Shape& shape, const Values& values) {
  return tensor({DataType::int64}, shape, values);
}

Tensor random_tensor(const TensorInfo& info, std::mt19937& random) {
  const double lowest = std::max(lowest_value(info.type), -128.0);
  Values values(info.shape.elements());
  for (double& value : values) {
    value = is_float(info.type) ? random() * 0x1p-31 - 1 : lowest + random() % 256;
  }
  return tensor(Encoding::of(info), info.shape, values);
}

Values values_of(const Tensor& tensor) {
  Values values(tensor.size());
  load_elements(tensor.type(), tensor.bytes().data(), values);
  return values;
}

std::vector<Tensor> apply(const Op& op, const std::vector<Tensor>& inputs,
                          const std::optional<Encoding>& encoding) {
  std::vector<const TensorInfo*> infos(inputs.size());
  std::ranges::transform(inputs, infos.begin(), [](const Tensor& input) { return &input.info(); });
  std::vector<Tensor> outputs;
  for (const TensorInfo& info : op.infer_tensors(infos, encoding)) outputs.emplace_back(info);
  op.evaluate(Context(), inputs, outputs);
  return outputs;
}

std::vector<Tensor> run(const Graph& graph, const std::vector<Tensor>& inputs) {
  std::vector<std::optional<Tensor>> known(graph.values.size());
  const auto write = [&](const ValueIds& ids, const std::vector<Tensor>& tensors) {
    for (size_t i = 0; i < ids.size(); ++i) {
      EXPECT_TRUE(tensors[i].info() == graph.info(ids[i]));
      known[index_of(ids[i])] = tensors[i];
    }
  };
  const auto read = [&](const ValueIds& ids) {
    std::vector<Tensor> tensors(ids.size());
    std::ranges::transform(ids, tensors.begin(), [&](ValueId id) {
      return graph.is_constant(id) ? graph[id].tensor(Context()) : known[index_of(id)].value();
    });
    return tensors;
  };
  write(graph.inputs, inputs);
  for (const Node& node : graph.nodes) {
    const Encoding encoding = Encoding::of(graph.info(node.outputs[0]));
    write(node.outputs, test::apply(node.op, read(node.inputs), encoding));
  }
  return read(graph.outputs);
}

namespace {

bool agree(const Tensor& expected, const Tensor& actual, double tolerance) {
  if (expected.info() != actual.info()) return false;
  const Values wanted = values_of(expected);
  double largest = 1;
  for (const double value : wanted) {
    if (std::isfinite(value)) largest = std::max(largest, std::fabs(value));
  }
  const double slack = is_float(expected.type()) ? tolerance * largest : 0;
  return std::ranges::equal(wanted, values_of(actual), [&](double a, double b) {
    return a == b || std::fabs(a - b) <= slack || (std::isnan(a) && std::isnan(b));
  });
}

}  // namespace

void expect_equivalent(const Graph& before, const Graph& after, double tolerance) {
  std::mt19937 random(7);
  std::vector<Tensor> inputs(before.inputs.size());
  std::ranges::transform(before.inputs, inputs.begin(),
                         [&](ValueId id) { return random_tensor(before.info(id), random); });
  const std::vector<Tensor> expected = run(before, inputs);
  const std::vector<Tensor> actual = run(after, inputs);
  ASSERT_EQ(expected.size(), actual.size());
  for (size_t i = 0; i < expected.size(); ++i) {
    ASSERT_TRUE(agree(expected[i], actual[i], tolerance))
        << text("output {} differs between\n{}and\n{}", i, before, after);
  }
}

std::string operators_of(const Graph& graph) {
  std::vector<std::string> names(graph.nodes.size());
  std::ranges::transform(graph.nodes, names.begin(), [](auto& node) { return node.op.title(); });
  return join(names, " ");
}

ValueId Network::weights(const Shape& shape, const Encoding& encoding) {
  return constant(random_tensor({encoding.type, shape, encoding.quantization}, random));
}

ValueId Network::conv(ValueId x, int64_t filters, int64_t size) {
  const Encoding stored = info(x).quantization ? int8(0.004F, 0) : encoding(x);
  const ValueId filter = weights({filters, size, size, shape(x).back()}, stored);
  return add(op::Conv{Window::dense({size, size})}, {x, filter});
}

ValueId Network::channels_first_conv(ValueId x, int64_t filters, int64_t size) {
  return transpose(conv(transpose(x, {0, 2, 3, 1}), filters, size), {0, 3, 1, 2});
}

}  // namespace ulna::test
