#include <algorithm>
#include <array>
#include <string>

#include "base/fail.hpp"
#include "formats/onnx/rules.hpp"
#include "graph/axes.hpp"
#include "ops/shapes.hpp"

namespace ulna::onnx {
namespace {

/// One character for each axis. An ellipsis is one '.', and then a digit for each of its axes.
using Labels = std::string;

bool has(const Labels& labels, char label) {
  return labels.find(label) != Labels::npos;
}

template <class Predicate>
Labels those_of(Labels labels, Predicate wanted) {
  std::erase_if(labels, [&](char label) { return !wanted(label); });
  return labels;
}

/// A tensor with a label for each axis.
struct Factor {
  Term values;
  Labels labels;

  /// With these axes in this order. Those that it lacks get extent 1.
  Term arranged(const Labels& order) const {
    Shape axes;
    Extents shape;
    for (const char label : order) {
      if (has(labels, label)) axes.push_back(static_cast<int64_t>(labels.find(label)));
      shape.push_back(has(labels, label) ? values.extent(axes.back()) : Extent(1));
    }
    return values.transpose(axes).reshape(shape);
  }

  /// Summed over every axis that isn't in `kept`.
  Factor reduced(const Labels& kept) const {
    Axes summed;
    for (int axis = 0; axis < values.rank(); ++axis) {
      if (!has(kept, labels[axis])) summed.insert(axis);
    }
    if (summed == Axes()) return *this;
    return {
        values.reduce(ReduceKind::sum, summed).reshape(lower::without_axes(values.shape(), summed)),
        those_of(labels, [&](char label) { return has(kept, label); })};
  }
};

/// Takes the diagonal wherever two axes have one label.
Factor without_repeats(Factor factor) {
  auto& [x, labels] = factor;
  for (size_t first = 0; first < labels.size();) {
    const size_t second = labels.find(labels[first], first + 1);
    if (second == Labels::npos) {
      ++first;
      continue;
    }
    const auto axis = static_cast<int>(first);
    const int64_t extent = x.extent(axis);
    x = x.move_axis(static_cast<int>(second), axis + 1);
    Shape merged = x.shape();
    check_model(merged[axis + 1] == extent, "axes with the same label differ in extent");
    merged.erase(axis + 1);
    merged[axis] = extent * extent;
    x = x.reshape(merged).slice(axis, 0, extent, extent + 1);
    labels.erase(second, 1);
  }
  return factor;
}

/// The product of two factors, summed over every axis that isn't in `kept`.
Factor contract(Factor a, Factor b, const Labels& kept) {
  a = a.reduced(kept + b.labels);
  b = b.reduced(kept + a.labels);
  const Labels batch = those_of(a.labels, [&](char l) { return has(b.labels, l) && has(kept, l); });
  const Labels depth =
      those_of(a.labels, [&](char l) { return has(b.labels, l) && !has(kept, l); });
  const Labels rows = those_of(a.labels, [&](char l) { return !has(b.labels, l); });
  const Labels columns = those_of(b.labels, [&](char l) { return !has(a.labels, l); });
  const Labels labels = batch + rows + columns;
  if (depth.empty()) return {a.arranged(labels) * b.arranged(labels), labels};

  const auto extents = [](const Factor& factor, const Labels& part) {
    Extents shape;
    for (const char l : part)
      shape.push_back(factor.values.extent(static_cast<int64_t>(factor.labels.find(l))));
    return shape;
  };
  const Extents shared = broadcast_shapes(extents(a, depth), extents(b, depth));
  const auto matrices = [&](const Factor& factor, const Labels& own) {
    Extents whole = extents(factor, batch + own);
    for (const Extent extent : shared) whole.push_back(extent);
    Extents shape = extents(factor, batch);
    shape.push_back(extents(factor, own).elements());
    shape.push_back(shared.elements());
    return factor.arranged(batch + own + depth).broadcast(whole).reshape(shape);
  };
  Extents shape = broadcast_shapes(extents(a, batch), extents(b, batch));
  for (const Extent extent : extents(a, rows)) shape.push_back(extent);
  for (const Extent extent : extents(b, columns)) shape.push_back(extent);
  const op::MatMul op{.transposed_b = true};
  return {matrices(a, rows).apply(op, {matrices(b, columns)}).reshape(shape), labels};
}

class Einsum {
 public:
  explicit Einsum(NodeReader& reader) {
    std::string equation(reader.string("equation"));
    std::erase(equation, ' ');
    const size_t arrow = equation.find("->");
    const std::string left = equation.substr(0, arrow);
    for (size_t start = 0; start <= left.size();) {
      const size_t end = std::min(left.find(',', start), left.size());
      inputs_.push_back(parse(left.substr(start, end - start)));
      start = end + 1;
    }
    check_model(std::ssize(inputs_) == reader.input_count(), "its equation has {} operands, not {}",
                inputs_.size(), reader.input_count());
    std::array<size_t, 256> counts{};
    for (const unsigned char label : left) ++counts[label];
    const auto uses = [&](unsigned char label) { return counts[label]; };
    if (arrow == std::string::npos) {
      output_ = "." + those_of(left, [&](char l) { return is_letter(l) && uses(l) == 1; });
      std::ranges::sort(output_);
      return;
    }
    output_ = parse(equation.substr(arrow + 2));
    for (const char label : output_) {
      check_model(label == '.' || (uses(label) > 0 && std::ranges::count(output_, label) == 1),
                  "its equation can't give the axis {}", label);
    }
  }

  Term operator()(const OnnxNode& node) const {
    std::vector<Factor> factors;
    int64_t most_spare = 0;
    for (int i = 0; i < node.input_count(); ++i) {
      const Term x = node.input(i);
      const int64_t spare = x.rank() - std::ssize(inputs_[i]) + 1;
      check_model(has(inputs_[i], '.') ? spare >= 0 : spare == 1,
                  "its equation doesn't suit input {}, of shape {}", i, x.shape());
      if (has(inputs_[i], '.')) most_spare = std::max(most_spare, spare);
      factors.push_back(without_repeats({x.widen(), expand(inputs_[i], spare)}));
    }
    const Labels output = expand(output_, most_spare);
    // What the result or a later factor needs, after each factor.
    std::vector<Labels> kept(factors.size(), output);
    for (size_t i = factors.size() - 1; i > 0; --i) {
      kept[i - 1] = kept[i] + those_of(factors[i].labels, [&](char l) { return !has(kept[i], l); });
    }
    Factor product = factors.front();
    for (size_t i = 1; i < factors.size(); ++i) product = contract(product, factors[i], kept[i]);
    return product.reduced(output).arranged(output).cast(node.input(0).type());
  }

 private:
  static bool is_letter(char label) { return (label | ' ') >= 'a' && (label | ' ') <= 'z'; }

  static Labels parse(std::string term) {
    const size_t ellipsis = term.find("...");
    if (ellipsis != std::string::npos) term.erase(ellipsis, 3);
    check_model(term.size() <= Shape::max_rank && std::ranges::all_of(term, is_letter),
                "its equation can't have the term {:?}", term);
    return ellipsis == std::string::npos ? term : term.insert(ellipsis, ".");
  }

  /// The digits count from the innermost axis, so that ellipses broadcast.
  static Labels expand(Labels labels, int64_t count) {
    const size_t ellipsis = labels.find('.');
    constexpr std::string_view digits = "76543210";
    return ellipsis == Labels::npos
               ? labels
               : labels.replace(ellipsis, 1, digits.substr(digits.size() - count));
  }

  std::vector<Labels> inputs_;
  Labels output_;
};

}  // namespace

std::vector<Rule> einsum_rules() {
  return {
      {"Einsum", 12, takes(1, any_number), construct<Einsum>},
  };
}

}  // namespace ulna::onnx
