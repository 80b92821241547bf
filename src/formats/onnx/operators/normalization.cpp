
#include "base/fail.hpp"
#include "formats/common/reductions.hpp"
#include "formats/onnx/rules.hpp"
#include "graph/axes.hpp"
#include "graph/magnitudes.hpp"

namespace ulna::onnx {
namespace {

/// An operand in the type of `x`, or nothing if it is omitted.
Term operand_like(const OnnxNode& node, int index, Term x) {
  return node.has_input(index) ? node.input(index).cast(x.type()) : Term();
}

/// An operand with one element for each channel, shaped to broadcast over the channels-first `x`.
Term per_channel(const OnnxNode& node, int index, Term x) {
  const Term values = operand_like(node, index, x);
  check_model(values.elements() == x.extent(1), "input {} has shape {}, but there are {} channels",
              index, values.shape(), x.extent(1));
  return values.along(1, x.rank());
}

struct Moments {
  Term mean;
  Term variance;
};

/// Unless they are `centered`, they are taken about a mean of 0.
Moments moments_of(Term x, Axes axes, bool centered = true) {
  const auto mean_of = [axes](Term terms) { return terms.reduce(ReduceKind::mean, axes); };
  if (!centered) {
    const Term variance = mean_of(x * x);
    return {variance.filled(variance.shape(), 0), variance};
  }
  const Term mean = mean_of(x);
  const Term deviation = x - mean;
  return {mean, mean_of(deviation * deviation)};
}

/// Statistics are kept in float32 or better, which serves unless the node asks for float64.
bool stashes_doubles(NodeReader& reader) {
  return reader.type("stash_type") == DataType::float64;
}

class BatchNormalization {
 public:
  explicit BatchNormalization(NodeReader& reader)
      : epsilon_(reader.real("epsilon", 1e-5F)),
        momentum_(reader.real("momentum", 0.9F)),
        spatial_(reader.flag("spatial", true)),
        training_(reader.flag("training_mode")) {
    check_supported(training_ || (!reader.has_output(1) && !reader.has_output(2)),
                    "running statistics without training_mode");
  }

  Term operator()(const OnnxNode& node) const {
    const Term input = node.input(0);
    const Term x = (input.rank() == 1 ? input.unsqueeze(1) : input).widen();
    const auto operand = [&](int index) {
      return spatial_ ? per_channel(node, index, x) : operand_like(node, index, x);
    };
    Moments moments{operand(3), operand(4)};
    if (training_) {
      const Moments running = moments;
      moments = moments_of(x, {Axes::range(0, x.rank()).mask ^ Axes::only(1).mask});
      node.set_output(1, blend(running.mean, moments.mean).cast(node.input(3).type()));
      node.set_output(2, blend(running.variance, moments.variance).cast(node.input(4).type()));
    }
    const Term factor = operand(1) / (moments.variance + epsilon_).apply(UnaryKind::sqrt);
    // Scaling the mean beforehand saves a step, but a huge factor would leave infinity less
    // infinity.
    const bool is_moderate =
        factor.is_constant() &&
        magnitudes_of(node.builder().context(), node.builder()[factor]).greatest <= 0x1p32;
    const Term y = is_moderate ? x * factor + (operand(2) - moments.mean * factor)
                               : (x - moments.mean) * factor + operand(2);
    return y.cast(input.type()).reshape(input.shape());
  }

 private:
  Term blend(Term running, Term current) const {
    return (running * momentum_ + current * (1 - momentum_)).flatten();
  }

  float epsilon_;
  float momentum_;
  bool spatial_;
  bool training_;
};

Lower instance_normalization(NodeReader& reader) {
  return [epsilon = reader.real("epsilon", 1e-5F)](const OnnxNode& node) {
    const Term x = node.input(0);
    const op::Normalize op{Axes::range(x.axis(1) + 1, x.rank()), epsilon};
    return x.apply(op, {per_channel(node, 1, x), per_channel(node, 2, x)});
  };
}

Lower group_normalization(NodeReader& reader) {
  const float epsilon = reader.real("epsilon", 1e-5F);
  const int64_t groups = reader.positive("num_groups");
  const bool doubles = stashes_doubles(reader);
  // Opset 18 has a scale and a bias for each group, and opset 21 for each channel.
  const bool per_group = reader.version() < 21;
  return [=](const OnnxNode& node) {
    const Term input = node.input(0);
    const int64_t channels = input.extent(1);
    check_model(channels % groups == 0, "{} channels can't be split into {} groups", channels,
                groups);
    const Term x = (doubles ? input.cast(DataType::float64) : input)
                       .reshape({input.extent(0), groups, channels / groups,
                                 input.shape().elements(2, input.rank())});
    const Shape layout{groups, per_group ? 1 : channels / groups, 1};
    const Term y = x.apply(
        op::Normalize{Axes::range(2, 4), epsilon},
        {operand_like(node, 1, x).reshape(layout), operand_like(node, 2, x).reshape(layout)});
    return y.reshape(input.shape()).cast(input.type());
  };
}

/// Sets the outputs that training needs: the mean if `index` is 2, then 1 / deviation at `index`.
void set_statistics(const OnnxNode& node, Term x, const op::Normalize& op, int index,
                    DataType type) {
  if (!node.has_output(1) && !node.has_output(index)) return;
  const Moments moments = moments_of(x.widen(), op.axes, op.centered);
  if (index == 2) node.set_output(1, moments.mean.cast(type));
  node.set_output(index, (moments.variance + op.epsilon).apply(UnaryKind::rsqrt).cast(type));
}

template <bool centered>
Lower layer_normalization(NodeReader& reader) {
  const int64_t axis = reader.integer("axis", -1);
  const float epsilon = reader.real("epsilon", 1e-5F);
  const DataType stash = reader.type("stash_type").value_or(DataType::float32);
  return [=](const OnnxNode& node) {
    const Term input = node.input(0);
    const Term x = stash == DataType::float64 ? input.cast(stash) : input;
    const op::Normalize op{Axes::range(x.axis(axis), x.rank()), epsilon, centered};
    set_statistics(node, x, op, centered ? 2 : 1, stash);
    const Term y = x.apply(op, {operand_like(node, 1, x), operand_like(node, 2, x)});
    return y.cast(node.input(centered ? 0 : 1).type());
  };
}

/// Normalises the sum of an input, a residual and a bias.
template <bool centered>
Lower skip_layer_normalization(NodeReader& reader) {
  return [epsilon = reader.real("epsilon", 1e-12F)](const OnnxNode& node) {
    const Term x = node.input(0) + node.optional(centered ? 4 : 3) + node.input(1);
    const op::Normalize op{Axes::only(x.axis(-1)), epsilon, centered};
    set_statistics(node, x, op, 2, DataType::float32);
    node.set_output(3, x);
    return x.apply(op, {node.input(2), centered ? node.optional(3) : Term()});
  };
}

Lower embed_layer_normalization(NodeReader& reader) {
  // This says whether to compute the second output, which is done whenever it is read.
  reader.ignore("mask_index_type");
  return [epsilon = reader.real("epsilon", 1e-12F)](const OnnxNode& node) {
    const Term words = node.input(0);
    lower::require_rank(words.shape(), 2, "input_ids");
    const auto embed = [&](int table, Term indices) {
      return real(node.stored(table).look_up(indices));
    };
    Term x =
        embed(2, words) + embed(3, node.has_input(8) ? node.input(8) : node.iota(words.extent(1)));
    if (node.has_input(1)) x = x + embed(4, node.input(1));
    const Term mask = node.has_input(7) ? node.input(7) : words.filled(words.shape(), 0);
    node.set_output(1, mask.equals(1).cast(mask.type()).sum(1).squeeze(1));
    node.set_output(2, x);
    return x.apply(op::Normalize{Axes::only(x.axis(-1)), epsilon}, {node.input(5), node.input(6)});
  };
}

Lower mean_variance_normalization(NodeReader& reader) {
  const auto axes = reader.has("axes") ? reader.integers("axes") : std::vector<int64_t>{0, 2, 3};
  const float epsilon = reader.version() >= 29 ? reader.real("epsilon", 1e-9F) : 1e-9F;
  return [=](const OnnxNode& node) {
    const Term x = node.input(0).widen();
    const Moments moments = moments_of(x, lower::checked_axes(axes, x.rank()));
    const Term y = (x - moments.mean) / (moments.variance.apply(UnaryKind::sqrt) + epsilon);
    return y.cast(node.input(0).type());
  };
}

Lower lp_normalization(NodeReader& reader) {
  const int64_t axis = reader.integer("axis", -1);
  const int64_t order = reader.integer("p", 2);
  check_supported(order == 1 || order == 2, "p = {}", order);
  return [=](const OnnxNode& node) {
    const Term input = node.input(0).widen();
    const Axes axes = Axes::only(input.axis(axis));
    const Term x = input / lower::unit_of(input, axes);
    const Term length = lower::plain_norm(x, axes, order);
    const Term divisor = length.equals(0).select(x.scalar(1), length);
    return (x / divisor).cast(node.input(0).type());
  };
}

Lower lrn(NodeReader& reader) {
  const int64_t size = reader.positive("size");
  const lower::LocalResponse response{
      .axis = 1,
      .before = (size - 1) / 2,
      .after = size / 2,
      .bias = reader.real("bias", 1),
      .alpha = reader.real("alpha", 1e-4F) / static_cast<double>(size),
      .beta = reader.real("beta", 0.75F)};
  return [response](const OnnxNode& node) {
    const Term x = node.input(0);
    return lower::normalize_locally(x.widen(), response).cast(x.type());
  };
}

Lower image_scaler(NodeReader& reader) {
  return [scale = reader.real("scale", 1), bias = reader.reals("bias")](const OnnxNode& node) {
    const Term x = node.input(0) * scale;
    return bias.empty() ? x : x + x.constant({std::ssize(bias)}, bias).along(1, x.rank());
  };
}

}  // namespace

std::vector<Rule> normalization_rules() {
  // ONNX Runtime's optimiser writes the layer normalisations in ONNX's own domain, at any opset.
  return {
      Rule{"BatchNormalization", 7, takes(5).gives(3), construct<BatchNormalization>}.except(
          "Outputs other than the first need opset 14"),
      {"GroupNormalization", 18, takes(3), group_normalization},
      {"ImageScaler", 1, takes(1), image_scaler},
      {"InstanceNormalization", 6, takes(3), instance_normalization},
      {"LRN", 1, takes(1), lrn},
      {"LayerNormalization", 1, takes(2, 3).gives(3), layer_normalization<true>},
      {"LpNormalization", 1, takes(1), lp_normalization},
      {"MeanVarianceNormalization", 9, takes(1), mean_variance_normalization},
      {"RMSNormalization", 23, takes(2), layer_normalization<false>},
      {"SimplifiedLayerNormalization", 1, takes(2).gives(2), layer_normalization<false>},
      {"com.microsoft:EmbedLayerNormalization", 1, takes(1, 9).gives(3), embed_layer_normalization},
      {"com.microsoft:SkipLayerNormalization", 1, takes(3, 5).gives(4),
       skip_layer_normalization<true>},
      {"com.microsoft:SkipSimplifiedLayerNormalization", 1, takes(3, 4).gives(4),
       skip_layer_normalization<false>},
  };
}

}  // namespace ulna::onnx
