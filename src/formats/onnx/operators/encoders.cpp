#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/fail.hpp"
#include "formats/common/indices.hpp"
#include "formats/common/reductions.hpp"
#include "formats/onnx/operators/dictionary.hpp"
#include "formats/onnx/operators/scores.hpp"
#include "formats/onnx/rules.hpp"

// The operators of `ai.onnx.ml` that prepare features.

namespace ulna::onnx {
namespace {

Term array_feature_extractor(const OnnxNode& node) {
  const Term x = node.stored(0);
  return (x.rank() == 1 ? x.unsqueeze(0) : x)
      .gather(-1, lower::forbid_negative(node.input(1).flatten()));
}

Lower binarizer(NodeReader& reader) {
  return [threshold = reader.real("threshold", 0)](const OnnxNode& node) {
    const Term x = node.input(0);
    return ((is_float(x.type()) ? x : x.cast(DataType::float64)) > threshold).cast(x.type());
  };
}

/// One number, or one for each feature.
Term for_each_feature(const OnnxNode& node, const Value& list, Term x) {
  const Term numbers = term_of(node, list).cast(x.type());
  if (numbers.elements() == 1) return numbers.reshape({});
  check_model(x.rank() > 0 && numbers.elements() == x.extent(-1),
              "it has {} numbers for the features of {}", numbers.elements(), x.shape());
  return numbers;
}

Lower scaler(NodeReader& reader) {
  const Value offsets = read_floats(reader, "offset");
  const Value scales = read_floats(reader, "scale");
  return [=](const OnnxNode& node) {
    Term x = node.input(0);
    if (x.type() != DataType::float64) x = x.cast(DataType::float32);
    return ((x - for_each_feature(node, offsets, x)) * for_each_feature(node, scales, x))
        .cast(DataType::float32);
  };
}

Lower imputer(NodeReader& reader) {
  const Value values = read_list(reader, {"imputed_value_floats", "imputed_value_int64s"}).stored;
  const float real = reader.real("replaced_value_float", 0);
  const int64_t integer = reader.integer("replaced_value_int64", 0);
  return [=](const OnnxNode& node) {
    const Term x = node.input(0);
    const Term is_replaced = !is_float(x.type())
                                 ? x.cast(DataType::int64).equals(node.integer(integer))
                             : std::isnan(real) ? x.apply(BinaryKind::not_equal, x)
                                                : x.equals(real);
    return is_replaced.select(for_each_feature(node, values, x), x);
  };
}

Lower normalizer(NodeReader& reader) {
  const auto order = reader.choice<int>("norm", {{"MAX", 0}, {"L1", 1}, {"L2", 2}});
  return [order](const OnnxNode& node) {
    const Term x = node.input(0).cast(DataType::float32);
    const Axes last = Axes::only(x.axis(-1));
    const Term size =
        order == 0 ? x.reduce(ReduceKind::maximum, last) : lower::norm(x, last, order);
    return x / size.equals(0).select(x.scalar(1), size);
  };
}

Lower feature_vectorizer(NodeReader& reader) {
  const std::vector<int64_t> widths = reader.integers("inputdimensions");
  check_model(std::ssize(widths) == reader.input_count() && std::ranges::min(widths) >= 0,
              "it needs a width for each input");
  return [widths](const OnnxNode& node) {
    std::vector<Term> parts;
    for (int i = 0; i < node.input_count(); ++i) {
      const Term x = as_matrix(node.input(i)).cast(DataType::float32);
      parts.push_back(x.pad(1, 0, widths[i] - x.extent(1)));
    }
    return concat(parts, 1);
  };
}

/// Gives the value that goes with each key, or else the node's default.
Lower translate(NodeReader& reader, const Elements& keys, const Elements& values) {
  check_model(keys.stored.info.shape == values.stored.info.shape, "it needs a value for each key");
  reader.expect_carried(0, keys.carried);
  reader.gives(0, values.carried);
  const bool gives_strings = values.carried == DataType::string;
  const bool gives_floats = is_float(values.stored.info.type);
  const int64_t word =
      gives_strings ? reader.intern(reader.string("default_string", "_Unused")) : 0;
  const int64_t integer = reader.integer("default_int64", -1);
  const float real = reader.real("default_float", -0.0F);
  reader.ignore("default_string");
  const Elements stated =
      reader.has("default_tensor") ? reader.elements("default_tensor") : Elements();
  check_model(!stated.stored.constant || stated.carried == values.carried,
              "its default isn't of its values' type");
  return [=, dictionary = Dictionary(keys.stored)](const OnnxNode& node) {
    const Term known = term_of(node, values.stored);
    const Term fallback = stated.stored.constant ? term_of(node, stated.stored)
                          : gives_floats         ? known.scalar(real)
                                                 : node.integer(gives_strings ? word : integer);
    return concat({known, fallback.cast(known.type()).reshape({1})}, 0)
        .gather(0, dictionary.find(node, node.input(0)));
  };
}

/// Between strings and integers, whichever the input has.
Lower translate_either_way(NodeReader& reader, const Elements& strings, const Elements& integers) {
  return reader.operand(0).carried ? translate(reader, strings, integers)
                                   : translate(reader, integers, strings);
}

Lower category_mapper(NodeReader& reader) {
  return translate_either_way(reader, read_list(reader, {"cats_strings"}),
                              read_list(reader, {"cats_int64s"}));
}

Lower label_encoder(NodeReader& reader) {
  if (reader.version() >= 2) {
    return translate(
        reader, read_list(reader, {"keys_strings", "keys_int64s", "keys_floats", "keys_tensor"}),
        read_list(reader, {"values_strings", "values_int64s", "values_floats", "values_tensor"}));
  }
  const Elements classes = read_list(reader, {"classes_strings"});
  std::vector<int64_t> places(classes.stored.info.shape[0]);
  std::iota(places.begin(), places.end(), 0);
  return translate_either_way(reader, classes, {list_of(places)});
}

Lower one_hot_encoder(NodeReader& reader) {
  const Elements categories = read_list(reader, {"cats_int64s", "cats_strings"});
  reader.expect_carried(0, categories.carried);
  return [dictionary = Dictionary(categories.stored),
          allows_others = reader.flag("zeros", true)](const OnnxNode& node) {
    Term places = dictionary.find(node, node.input(0));
    // The place of an unknown category is out of range here.
    if (!allows_others) places = node.iota(dictionary.size()).gather(0, places);
    const Term one = node.scalar(DataType::float32, 1);
    return lower::one_hot(places, dictionary.size(), -1, one, one.scalar(0));
  };
}

/// A row of `width`, with `values` at their places and `fill` elsewhere.
Term spread(Term values, Term places, Extent width, Term fill) {
  return fill.broadcast({width}).apply(op::ScatterElements{}, {places, values}).unsqueeze(0);
}

Lower dict_vectorizer(NodeReader& reader) {
  const Elements vocabulary = read_list(reader, {"int64_vocabulary", "string_vocabulary"});
  reader.expect_carried(0, vocabulary.carried);
  reader.gives(0, reader.carried(1));
  return [dictionary = Dictionary(vocabulary.stored)](const OnnxNode& node) {
    const Term values = node.input(1);
    return spread(values, dictionary.find(node, node.input(0)), dictionary.size() + 1,
                  values.scalar(0))
        .slice(1, 0, dictionary.size());
  };
}

Lower cast_map(NodeReader& reader) {
  const auto type = reader.choice<DataType>("cast_to", {{"TO_FLOAT", DataType::float32},
                                                        {"TO_INT64", DataType::int64},
                                                        {"TO_STRING", DataType::string}});
  const bool is_sparse = reader.choice<bool>("map_form", {{"DENSE", false}, {"SPARSE", true}});
  const int64_t width = reader.positive("max_map", 1);
  const bool has_strings = reader.operand(1).carried == DataType::string;
  if (has_strings) reader.carried(1);
  reader.gives(0, type);
  return [=, zero = type == DataType::string ? reader.intern("0") : 0](const OnnxNode& node) {
    const Term keys = node.input(0);
    Term values = node.input(1);
    if (type != DataType::string) {
      values = has_strings ? values.apply(op::Text{TextKind::parse}, {}, Encoding{type})
                           : values.cast(type);
    } else if (!has_strings) {
      values = values.apply(op::Text{TextKind::format});
    }
    if (is_sparse) return spread(values, lower::forbid_negative(keys), width, values.scalar(zero));
    const Op sort = op::TopK{.greatest = false};
    return values.gather(0, keys.apply_all(sort.with_extent("count", keys.extent(0)))[1])
        .unsqueeze(0);
  };
}

}  // namespace

std::vector<Rule> encoder_rules() {
  return {
      {"ai.onnx.ml:ArrayFeatureExtractor", 1, takes(2), plain<array_feature_extractor>},
      {"ai.onnx.ml:Binarizer", 1, takes(1), binarizer},
      {.name = "ai.onnx.ml:CastMap", .arity = takes(2), .read = cast_map, .reads_map = true},
      {"ai.onnx.ml:CategoryMapper", 1, takes(1), category_mapper},
      {.name = "ai.onnx.ml:DictVectorizer",
       .arity = takes(2),
       .read = dict_vectorizer,
       .reads_map = true},
      {"ai.onnx.ml:FeatureVectorizer", 1, takes(1, any_number), feature_vectorizer},
      {"ai.onnx.ml:Imputer", 1, takes(1), imputer},
      {"ai.onnx.ml:LabelEncoder", 1, takes(1), label_encoder},
      {"ai.onnx.ml:Normalizer", 1, takes(1), normalizer},
      {"ai.onnx.ml:OneHotEncoder", 1, takes(1), one_hot_encoder},
      {"ai.onnx.ml:Scaler", 1, takes(1), scaler},
  };
}

}  // namespace ulna::onnx
