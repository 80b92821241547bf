#include "ops/fields.hpp"

#include <algorithm>
#include <concepts>

namespace ulna::op {
namespace {

struct Reader {
  using Value = Attribute::Value;

  Value operator()(std::integral auto* number) const { return int64_t{*number}; }
  Value operator()(std::floating_point auto* number) const { return double{*number}; }
  Value operator()(std::string* word) const { return std::string_view(*word); }
  Value operator()(Shape* list) const { return *list; }
  Value operator()(Field::Enumerator word) const { return word.names[*word.value]; }
  Value operator()(Field::Pair pair) const { return Shape{*pair.first, *pair.second}; }

  Value operator()(Axes* axes) const {
    Shape sorted;
    for (int axis = 0; axis < Shape::max_rank; ++axis) {
      if (axes->contains(axis)) sorted.push_back(axis);
    }
    return sorted;
  }
};

struct Writer {
  std::string_view name;
  const Attribute::Value& value;

  template <class Type>
  const Type& given() const {
    const Type* typed = std::get_if<Type>(&value);
    check_model(typed != nullptr, "attribute {} has the wrong type", name);
    return *typed;
  }

  template <std::integral Number>
  void operator()(Number* number) const {
    *number = static_cast<Number>(given<int64_t>());
    check_model(int64_t{*number} == given<int64_t>(), "attribute {} can't be {}", name,
                given<int64_t>());
  }

  template <std::floating_point Number>
  void operator()(Number* number) const {
    *number = static_cast<Number>(given<double>());
  }

  void operator()(std::string* word) const { *word = given<std::string_view>(); }
  void operator()(Shape* list) const { *list = given<Shape>(); }

  void operator()(Field::Enumerator word) const {
    const auto found = std::ranges::find(word.names, given<std::string_view>());
    check_supported(found != word.names.end(), "{} {:?} is unknown", name,
                    given<std::string_view>());
    *word.value = static_cast<uint8_t>(found - word.names.begin());
  }

  void operator()(Field::Pair pair) const {
    const auto& list = given<Shape>();
    check_model(list.rank() == 2, "attribute {} needs two numbers", name);
    *pair.first = list[0];
    *pair.second = list[1];
  }

  void operator()(Axes* axes) const {
    *axes = {};
    for (const int64_t axis : given<Shape>()) {
      check_model(axis >= 0 && axis < Shape::max_rank, "there is no axis {}", axis);
      axes->insert(static_cast<int>(axis));
    }
  }
};

}  // namespace

Attribute::Value read(const Field& field) {
  return std::visit(Reader{}, field.member);
}

void write(const Field& field, const Attribute::Value& value) {
  std::visit(Writer{field.name, value}, field.member);
}

}  // namespace ulna::op
