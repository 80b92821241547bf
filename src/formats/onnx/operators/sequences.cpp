#include "formats/onnx/operators/sequences.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace ulna::onnx {
namespace {

/// The sequence that a node reads.
class Sequence {
 public:
  explicit Sequence(const OnnxNode& node) : node_(node), elements_(node.input(0)) {
    const std::vector<int64_t> outline = node.known_integers(node.input_count() - 1);
    for (std::span<const int64_t> rest = outline; !rest.empty(); rest = rest.subspan(1 + rest[0])) {
      shapes_.emplace_back(rest.subspan(1, rest[0]));
      starts_.push_back(starts_.back() + shapes_.back().elements());
    }
  }

  int64_t length() const { return std::ssize(shapes_); }
  const std::vector<Shape>& shapes() const { return shapes_; }
  /// The elements of the items from `first` up to `last`.
  Term elements(int64_t first, int64_t last) const {
    return elements_.slice(0, starts_[first], starts_[last] - starts_[first]);
  }
  Term item(int64_t index) const { return elements(index, index + 1).reshape(shapes_[index]); }

  /// The position in input `index`, counted from the front. It can be at most `last`, its default.
  int64_t position(int index, int64_t last) const {
    const int64_t given = node_.has_input(index) ? node_.known_integer(index) : last;
    const int64_t position = given < 0 ? given + length() : given;
    check_model(position >= 0 && position <= last, "position {} is outside a sequence of {} items",
                given, length());
    return position;
  }

 private:
  const OnnxNode& node_;
  Term elements_;
  std::vector<Shape> shapes_;
  std::vector<int64_t> starts_{0};
};

/// Makes the node's result a sequence of these elements and shapes.
Term sequence_of(const OnnxNode& node, Term elements, std::span<const Shape> shapes) {
  std::vector<int64_t> outline;
  for (const Shape& shape : shapes) {
    outline.push_back(shape.rank());
    outline.insert(outline.end(), shape.begin(), shape.end());
  }
  node.set_output(1, node.integers(outline));
  return elements;
}

Term sequence_of(const OnnxNode& node, DataType type, std::vector<Term> items) {
  std::vector<Shape> shapes;
  for (Term& item : items) {
    shapes.push_back(item.shape());
    item = item.flatten();
  }
  return sequence_of(node, items.empty() ? node.iota(0, type) : concat(items, 0), shapes);
}

Lower sequence_empty(NodeReader& reader) {
  return [type = reader.type("dtype").value_or(DataType::float32)](const OnnxNode& node) {
    return sequence_of(node, type, {});
  };
}

Term sequence_construct(const OnnxNode& node) {
  std::vector<Term> items(node.input_count());
  for (int i = 0; i < node.input_count(); ++i) items[i] = node.input(i);
  return sequence_of(node, items.front().type(), items);
}

Lower split_to_sequence(NodeReader& reader) {
  const int64_t axis = reader.integer("axis", 0);
  const bool drops_axis = !reader.flag("keepdims", true) && !reader.has_input(1);
  return [=](const OnnxNode& node) {
    const Term x = node.input(0);
    const int64_t extent = x.extent(axis);
    std::vector<int64_t> sizes;
    if (node.has_input(1) && node.input(1).rank() > 0) {
      sizes = node.known_integers(1);
    } else {
      const int64_t size = node.has_input(1) ? node.known_integer(1) : 1;
      check_model(size > 0, "it can't split into parts of {}", size);
      node.builder().context().require_room(extent / size, 2 * sizeof size);
      for (int64_t rest = extent; rest > 0; rest -= size) sizes.push_back(std::min(size, rest));
    }
    std::vector<Term> items;
    int64_t start = 0;
    for (const int64_t size : sizes) {
      items.push_back(drops_axis ? x.at(axis, start) : x.slice(axis, start, size));
      start += size;
    }
    check_model(start == extent, "its parts add up to {}, and not to {}", start, extent);
    return sequence_of(node, x.type(), items);
  };
}

Term sequence_insert(const OnnxNode& node) {
  const Sequence sequence(node);
  const int64_t place = sequence.position(2, sequence.length());
  const Term item = node.input(1);
  std::vector<Shape> shapes = sequence.shapes();
  shapes.insert(shapes.begin() + place, item.shape());
  const Term after = sequence.elements(place, sequence.length());
  return sequence_of(node, concat({sequence.elements(0, place), item.flatten(), after}, 0), shapes);
}

Term sequence_erase(const OnnxNode& node) {
  const Sequence sequence(node);
  const int64_t place = sequence.position(1, sequence.length() - 1);
  std::vector<Shape> shapes = sequence.shapes();
  shapes.erase(shapes.begin() + place);
  const Term after = sequence.elements(place + 1, sequence.length());
  return sequence_of(node, concat({sequence.elements(0, place), after}, 0), shapes);
}

Term sequence_at(const OnnxNode& node) {
  const Sequence sequence(node);
  return sequence.item(sequence.position(1, sequence.length() - 1));
}

Term sequence_length(const OnnxNode& node) {
  return node.integer(Sequence(node).length());
}

Lower concat_from_sequence(NodeReader& reader) {
  return [axis = reader.integer("axis"), new_axis = reader.flag("new_axis")](const OnnxNode& node) {
    const Sequence sequence(node);
    check_model(sequence.length() > 0, "its sequence is empty");
    std::vector<Term> items(sequence.length());
    for (int64_t i = 0; i < sequence.length(); ++i) {
      items[i] = new_axis ? sequence.item(i).unsqueeze(axis) : sequence.item(i);
    }
    return concat(items, axis);
  };
}

bool edits_sequence(std::string_view name) {
  return name == "SequenceErase" || name == "SequenceInsert";
}

}  // namespace

std::vector<Rule> sequence_rules() {
  return {
      {"ConcatFromSequence", 11, takes(1), concat_from_sequence},
      {"SequenceAt", 11, takes(2), plain<sequence_at>},
      {"SequenceConstruct", 11, takes(1, any_number), plain<sequence_construct>},
      {"SequenceEmpty", 11, takes(0), sequence_empty},
      {"SequenceErase", 11, takes(1, 2), plain<sequence_erase>},
      {"SequenceInsert", 11, takes(2, 3), plain<sequence_insert>},
      {"SequenceLength", 11, takes(1), plain<sequence_length>},
      {"SplitToSequence", 11, takes(1, 2), split_to_sequence},
  };
}

bool reads_sequence(std::string_view name) {
  return edits_sequence(name) || name == "ConcatFromSequence" || name == "SequenceAt" ||
         name == "SequenceLength";
}

bool gives_sequence(std::string_view name) {
  return edits_sequence(name) || name == "SequenceConstruct" || name == "SequenceEmpty" ||
         name == "SplitToSequence";
}

}  // namespace ulna::onnx
