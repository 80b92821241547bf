#include <algorithm>
#include <functional>
#include <span>

#include <ulna/graph_builder.hpp>

#include "base/arithmetic.hpp"
#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "formats/common/accumulator.hpp"
#include "graph/axes.hpp"
#include "session/model_access.hpp"

namespace ulna {
namespace {

using Ids = std::span<const ValueId>;
/// Makes one call's core nodes. It runs once as a check, and again for each session.
using Recipe = std::function<ValueId(Builder&, Ids operands)>;

/// The encoding of the result of an operator that rescales quantised operands.
std::optional<Encoding> result_encoding(const Builder& b, ValueId first,
                                        const Quantization& quantization) {
  const bool quantised = static_cast<bool>(b.info(first).quantization);
  check_argument(!quantised || quantization,
                 "the operand is quantised, so give the result's quantisation");
  check_argument(quantised || !quantization,
                 "the operand isn't quantised, so the result can't be; use quantize()");
  return quantised ? std::optional(Encoding{b.type(first), quantization}) : std::nullopt;
}

ValueId add_encoded(Builder& b, const Op& op, Ids in, const Quantization& quantization) {
  const auto operand = [&](size_t i) { return i < in.size() ? Term(b, in[i]) : Term(); };
  return lower::apply_without_wrapping(op, operand(0), operand(1), operand(2),
                                       result_encoding(b, in[0], quantization));
}

Recipe encoded(Op op, Quantization quantization) {
  return [op = std::move(op), quantization = std::move(quantization)](Builder& b, Ids in) {
    return add_encoded(b, op, in, quantization);
  };
}

Recipe plain(Op op) {
  return [op = std::move(op)](Builder& b, Ids in) {
    return b.add(op, ValueIds(in.begin(), in.end()));
  };
}

/// What `info` stores for a real number.
double stored_value(const TensorInfo& info, double real) {
  const Quantization& quantization = info.quantization;
  if (!quantization) return real;
  check_argument(!quantization.per_channel(), "the operand must have one scale, not one a channel");
  return std::clamp(std::nearbyint(real / quantization.scale()) + quantization.zero_point(),
                    lowest_value(info.type), highest_value(info.type));
}

Window make_window(const Shape& input, const Shape& size, const WindowOptions& options) {
  check_argument(input.rank() == size.rank() + 2, "a window of {} can't slide over {}", size,
                 input);
  Window window = Window::dense(size);
  const auto take = [&](Shape& list, const Shape& given, std::string_view name) {
    if (given.rank() == 0) return;
    check_argument(given.rank() == size.rank(), "{} is {}, but needs {} entries", name, given,
                   size.rank());
    list = given;
  };
  take(window.stride, options.stride, "stride");
  take(window.dilation, options.dilation, "dilation");
  take(window.pad_before, options.pad_before, "pad_before");
  take(window.pad_after, options.pad_after, "pad_after");
  if (options.pad_to_same) {
    check_argument(options.pad_before.rank() == 0 && options.pad_after.rank() == 0,
                   "give either pad_to_same or amounts of padding");
    MovingWindow padded = window;
    lower::pad_to_same(padded, input);
    return padded;
  }
  return window;
}

Recipe pooling(PoolKind kind, const Shape& size, const WindowOptions& options) {
  return [=](Builder& b, Ids in) {
    return b.add(op::Pool{kind, make_window(b.shape(in[0]), size, options)}, {in[0]});
  };
}

Sampling centred_sampling(int64_t from, int64_t to, ResizeKind kind) {
  check_argument(to > 0, "the new size is {}; it must be positive", to);
  const int64_t offset = kind == ResizeKind::linear ? from - to : from;
  return {to, checked_mul(from, 2), offset, checked_mul(to, 2)};
}

UnaryKind unary_kind(GraphBuilder::Function function) {
  using enum GraphBuilder::Function;
  switch (function) {
    case abs: return UnaryKind::abs;
    case negate: return UnaryKind::negate;
    case sqrt: return UnaryKind::sqrt;
    case rsqrt: return UnaryKind::rsqrt;
    case exp: return UnaryKind::exp;
    case log: return UnaryKind::log;
    case erf: return UnaryKind::erf;
    case sin: return UnaryKind::sin;
    case cos: return UnaryKind::cos;
    case tanh: return UnaryKind::tanh;
    case sigmoid: return UnaryKind::sigmoid;
    case gelu: return UnaryKind::gelu;
    case swish: return UnaryKind::swish;
    case hard_swish: return UnaryKind::hard_swish;
  }
  fail(ErrorKind::invalid_argument, "there is no function {}", static_cast<int>(function));
}

ReduceKind reduce_kind(GraphBuilder::Reduction reduction) {
  using enum GraphBuilder::Reduction;
  switch (reduction) {
    case sum: return ReduceKind::sum;
    case mean: return ReduceKind::mean;
    case product: return ReduceKind::product;
    case minimum: return ReduceKind::minimum;
    case maximum: return ReduceKind::maximum;
  }
  fail(ErrorKind::invalid_argument, "there is no reduction {}", static_cast<int>(reduction));
}

}  // namespace

/// The program so far. A value's index is its slot.
class GraphBuilder::State {
 public:
  State() { program_.format = "GraphBuilder"; }

  const Program& program() const { return program_; }
  TensorInfo info(Value value) const { return checker_.info(ids_[index_of(slot(value))]); }

  Value add_input(std::string name, const TensorInfo& info) {
    const ValueId id = checker_.input(info);
    program_.input_specs.push_back(make_spec(name, info, program_.input_specs));
    program_.inputs.push_back(program_.add_slot(std::move(name)));
    return record(id);
  }

  Value add_constant(const Tensor& tensor) {
    const ValueId id = checker_.constant(tensor);
    program_.add_constant(text("constant_{}", ids_.size()), tensor.info(), checker_[id].constant);
    return record(id);
  }

  void add_output(std::string name, Value value) {
    program_.output_specs.push_back(make_spec(name, info(value), program_.output_specs));
    program_.outputs.push_back(slot(value));
    const bool is_input = std::ranges::count(program_.inputs, slot(value)) > 0;
    if (!is_input) program_.names.tensors[index_of(slot(value))] = std::move(name);
  }

  Value add_node(const std::string& op, const std::vector<Value>& operands, Recipe recipe) {
    instruction::Compute node;
    ValueIds ids;
    for (const Value operand : operands) {
      node.inputs.push_back(slot(operand));
      ids.push_back(ids_[index_of(node.inputs.back())]);
    }
    const ValueId result = check(op, recipe, ids);

    node.lower = [recipe = std::move(recipe)](TracedNode& lowering) {
      ValueIds inputs(lowering.input_count());
      for (int i = 0; i < lowering.input_count(); ++i) inputs[i] = lowering.input(i);
      lowering.set_output(0, recipe(lowering.builder(), inputs));
    };
    const std::string name = text("{}_{}", op, program_.operators[op]++);
    node.outputs = {program_.add_slot(name)};
    node.source = program_.add_source({op, name});
    program_.instructions.emplace_back(std::move(node));
    return record(result);
  }

  Value add_node(const std::string& op, Value x, Value weights, std::optional<Value> bias,
                 Recipe recipe) {
    std::vector<Value> operands{x, weights};
    if (bias) operands.push_back(*bias);
    return add_node(op, operands, std::move(recipe));
  }

 private:
  static TensorSpec make_spec(const std::string& name, const TensorInfo& info,
                              const std::vector<TensorSpec>& others) {
    check_argument(std::ranges::count(others, name, &TensorSpec::name) == 0,
                   "the name {} is already in use", quote(name));
    return {.name = name, .info = info, .default_shape = info.shape};
  }

  ValueId check(const std::string& op, const Recipe& recipe, Ids operands) {
    try {
      return recipe(checker_, operands);
    } catch (const Error& error) {
      // There is no file here to blame.
      const bool callers = error.kind() == ErrorKind::invalid_model;
      fail(callers ? ErrorKind::invalid_argument : error.kind(), "{}: {}", op, error.what());
    }
  }

  Slot slot(Value value) const {
    check_argument(value.builder_ == identity_, "a value is empty, or from another GraphBuilder");
    return static_cast<Slot>(value.index_);
  }

  Value record(ValueId id) {
    Value value;
    value.builder_ = identity_;
    value.index_ = static_cast<int32_t>(ids_.size());
    ids_.push_back(id);
    return value;
  }

  uint64_t identity_ = Key::unique().low;
  Program program_;
  Builder checker_{Context()};
  ValueIds ids_;
};

GraphBuilder::GraphBuilder() : state_(std::make_unique<State>()) {}
GraphBuilder::GraphBuilder(GraphBuilder&&) noexcept = default;
GraphBuilder& GraphBuilder::operator=(GraphBuilder&&) noexcept = default;
GraphBuilder::~GraphBuilder() = default;

GraphBuilder::Value GraphBuilder::input(std::string name, const TensorInfo& info) {
  return state_->add_input(std::move(name), info);
}

GraphBuilder::Value GraphBuilder::constant(const Tensor& tensor) {
  return state_->add_constant(tensor);
}

void GraphBuilder::output(std::string name, Value value) {
  state_->add_output(std::move(name), value);
}

TensorInfo GraphBuilder::info(Value value) const {
  return state_->info(value);
}

Model GraphBuilder::build() const {
  check_argument(!state_->program().outputs.empty(), "the graph has no output; call output()");
  return ModelAccess::make("the built model", state_->program());
}

GraphBuilder::Value GraphBuilder::convolution(Value x, Value weights, std::optional<Value> bias,
                                              const WindowOptions& window,
                                              const Quantization& quantization) {
  return state_->add_node("convolution", x, weights, bias, [=](Builder& b, Ids in) {
    const Shape& filter = b.shape(in[1]);
    check_argument(filter.rank() > 2 && filter.back() > 0,
                   "the weights are {}, but must be [outputs, window..., channels]", filter);
    const Shape size(std::span(filter.begin() + 1, filter.end() - 1));
    const int64_t groups = std::max<int64_t>(b.shape(in[0]).back() / filter.back(), 1);
    const op::Conv conv{make_window(b.shape(in[0]), size, window), groups};
    return add_encoded(b, conv, in, quantization);
  });
}

GraphBuilder::Value GraphBuilder::fully_connected(Value x, Value weights, std::optional<Value> bias,
                                                  const Quantization& quantization) {
  return state_->add_node("fully_connected", x, weights, bias, [=](Builder& b, Ids in) {
    lower::require_rank(b.shape(in[1]), 2, "the weights");
    const op::MatMul product{.transposed_b = true};
    if (b.rank(in[0]) != 1) return add_encoded(b, product, in, quantization);
    ValueIds operands(in.begin(), in.end());
    operands[0] = Term(b, in[0]).unsqueeze(0);
    return ValueId(Term(b, add_encoded(b, product, operands, quantization)).squeeze(0));
  });
}

GraphBuilder::Value GraphBuilder::matmul(Value a, Value b, const Quantization& quantization) {
  return state_->add_node("matmul", {a, b}, encoded(op::MatMul{}, quantization));
}

GraphBuilder::Value GraphBuilder::max_pool(Value x, const Shape& size,
                                           const WindowOptions& window) {
  return state_->add_node("max_pool", {x}, pooling(PoolKind::maximum, size, window));
}

GraphBuilder::Value GraphBuilder::average_pool(Value x, const Shape& size,
                                               const WindowOptions& window) {
  return state_->add_node("average_pool", {x}, pooling(PoolKind::average, size, window));
}

GraphBuilder::Value GraphBuilder::resize(Value x, int64_t height, int64_t width,
                                         Interpolation interpolation) {
  const ResizeKind kind =
      interpolation == Interpolation::linear ? ResizeKind::linear : ResizeKind::nearest;
  return state_->add_node("resize", {x}, [=](Builder& b, Ids in) {
    const Shape& image = b.shape(in[0]);
    lower::require_rank(image, 4, "the image");
    const Sampling rows = centred_sampling(image[1], height, kind);
    const Sampling columns = centred_sampling(image[2], width, kind);
    return b.add(op::Resize{kind, rows, columns}, {in[0]});
  });
}

GraphBuilder::Value GraphBuilder::add(Value a, Value b, const Quantization& quantization) {
  return state_->add_node("add", {a, b}, encoded(op::Binary{BinaryKind::add}, quantization));
}

GraphBuilder::Value GraphBuilder::subtract(Value a, Value b, const Quantization& quantization) {
  return state_->add_node("subtract", {a, b},
                          encoded(op::Binary{BinaryKind::subtract}, quantization));
}

GraphBuilder::Value GraphBuilder::multiply(Value a, Value b, const Quantization& quantization) {
  return state_->add_node("multiply", {a, b},
                          encoded(op::Binary{BinaryKind::multiply}, quantization));
}

GraphBuilder::Value GraphBuilder::divide(Value a, Value b) {
  return state_->add_node("divide", {a, b}, plain(op::Binary{BinaryKind::divide}));
}

GraphBuilder::Value GraphBuilder::minimum(Value a, Value b) {
  return state_->add_node("minimum", {a, b}, plain(op::Binary{BinaryKind::minimum}));
}

GraphBuilder::Value GraphBuilder::maximum(Value a, Value b) {
  return state_->add_node("maximum", {a, b}, plain(op::Binary{BinaryKind::maximum}));
}

GraphBuilder::Value GraphBuilder::apply(Function function, Value x,
                                        const Quantization& quantization) {
  return state_->add_node("apply", {x}, [=](Builder& b, Ids in) {
    const std::optional<Encoding> encoding = result_encoding(b, in[0], quantization);
    if (!encoding) return b.unary(unary_kind(function), in[0]);
    const ValueId real = b.unary(unary_kind(function), b.add(op::Dequantize{}, {in[0]}));
    return b.add(op::Quantize{}, {real}, encoding);
  });
}

GraphBuilder::Value GraphBuilder::clamp(Value x, double min, double max) {
  return state_->add_node("clamp", {x}, [=](Builder& b, Ids in) {
    check_argument(min <= max, "the limits {} and {} are not in order", min, max);
    return b.clamp(in[0], {stored_value(b.info(in[0]), min), stored_value(b.info(in[0]), max)});
  });
}

GraphBuilder::Value GraphBuilder::cast(Value x, DataType type) {
  return state_->add_node("cast", {x},
                          [=](Builder& b, Ids in) { return b.cast(b.relabel(in[0], {}), type); });
}

GraphBuilder::Value GraphBuilder::quantize(Value x, DataType type,
                                           const Quantization& quantization) {
  return state_->add_node("quantize", {x}, [=](Builder& b, Ids in) {
    const Op conversion = b.info(in[0]).quantization ? Op(op::Rescale{}) : Op(op::Quantize{});
    return b.add(conversion, {in[0]}, Encoding{type, quantization});
  });
}

GraphBuilder::Value GraphBuilder::dequantize(Value x) {
  return state_->add_node("dequantize", {x}, plain(op::Dequantize{}));
}

GraphBuilder::Value GraphBuilder::softmax(Value x, int axis, const Quantization& quantization) {
  return state_->add_node("softmax", {x}, [=](Builder& b, Ids in) {
    return add_encoded(b, op::Softmax{lower::checked_axis(axis, b.rank(in[0]))}, in, quantization);
  });
}

GraphBuilder::Value GraphBuilder::layer_norm(Value x, Value scale, Value bias, float epsilon) {
  return state_->add_node("layer_norm", {x, scale, bias}, [=](Builder& b, Ids in) {
    const Axes last = Axes::only(lower::checked_axis(-1, b.rank(in[0])));
    return b.add(op::Normalize{last, epsilon}, ValueIds(in.begin(), in.end()));
  });
}

GraphBuilder::Value GraphBuilder::reduce(Reduction reduction, Value x, const Shape& axes,
                                         const Quantization& quantization) {
  return state_->add_node("reduce", {x}, [=](Builder& b, Ids in) {
    const op::Reduce reduce{reduce_kind(reduction), lower::checked_axes(axes, b.rank(in[0]))};
    return add_encoded(b, reduce, in, quantization);
  });
}

GraphBuilder::Value GraphBuilder::reshape(Value x, const Shape& shape) {
  return state_->add_node("reshape", {x}, [=](Builder& b, Ids in) {
    return b.reshape(in[0], lower::complete_shape(shape, b.shape(in[0]).elements()));
  });
}

GraphBuilder::Value GraphBuilder::transpose(Value x, const Shape& axes) {
  return state_->add_node("transpose", {x}, [=](Builder& b, Ids in) {
    Shape order = axes;
    for (int64_t& axis : order) axis = lower::checked_axis(axis, b.rank(in[0]));
    return b.transpose(in[0], order);
  });
}

GraphBuilder::Value GraphBuilder::slice(Value x, int axis, int64_t start, int64_t count,
                                        int64_t step) {
  return state_->add_node("slice", {x}, [=](Builder& b, Ids in) {
    return b.slice(in[0], lower::checked_axis(axis, b.rank(in[0])), start, count, step);
  });
}

GraphBuilder::Value GraphBuilder::broadcast(Value x, const Shape& shape) {
  return state_->add_node("broadcast", {x},
                          [=](Builder& b, Ids in) { return b.broadcast(in[0], shape); });
}

GraphBuilder::Value GraphBuilder::concat(const std::vector<Value>& parts, int axis) {
  return state_->add_node("concat", parts, [=](Builder& b, Ids in) {
    check_argument(!in.empty(), "there is nothing to join");
    return b.concat(ValueIds(in.begin(), in.end()), lower::checked_axis(axis, b.rank(in[0])));
  });
}

GraphBuilder::Value GraphBuilder::pad(Value x, const Shape& before, const Shape& after,
                                      double fill) {
  return state_->add_node("pad", {x}, [=](Builder& b, Ids in) {
    const Term operand(b, in[0]);
    return operand.pad(before, after, operand.scalar(stored_value(operand.info(), fill)));
  });
}

GraphBuilder::Value GraphBuilder::gather(Value x, Value indices, int axis) {
  return state_->add_node("gather", {x, indices}, [=](Builder& b, Ids in) {
    return b.add(op::Gather{lower::checked_axis(axis, b.rank(in[0]))}, {in[0], in[1]});
  });
}

}  // namespace ulna
