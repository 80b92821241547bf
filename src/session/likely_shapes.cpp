#include "session/likely_shapes.hpp"

#include <algorithm>
#include <set>

#include <ulna/backend/elements.hpp>

namespace ulna {
namespace {

// These are unlike the extents of layers, which a symbol would be taken to equal. The sides of an
// image differ, so that its plan isn't only for squares, and can be halved many times.
constexpr int64_t tokens = 37;
constexpr int64_t image_unit = 64;
constexpr int64_t volume_unit = 16;
constexpr int64_t sound_samples = 17920;

struct FreeAxis {
  size_t input;
  int axis;
  std::string_view name;
  /// How many free axes of its input come before it, apart from a batch.
  int order = 0;
};

std::vector<FreeAxis> free_axes(const Program& program) {
  std::vector<FreeAxis> axes;
  for (size_t input = 0; input < program.input_specs.size(); ++input) {
    const Shape& shape = program.input_specs[input].info.shape;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] != free_extent) continue;
      const std::vector<std::string>& names = program.input_specs[input].axis_names;
      axes.push_back({input, axis, names.empty() ? std::string_view() : names[axis]});
    }
  }
  return axes;
}

bool names_a_batch(std::string_view name) {
  return std::ranges::any_of(std::array{"batch", "Batch", "BATCH"}, [&](const char* word) {
    return name.find(word) != std::string_view::npos;
  });
}

/// The free axes that are no batch. That is one that the file calls so, or else one that leads.
std::vector<FreeAxis> lengths_of(const Program& program) {
  std::vector<FreeAxis> axes = free_axes(program);
  const auto leads = [&](const FreeAxis& free) {
    const auto& specs = program.input_specs;
    return free.axis == 0 && (specs[free.input].info.shape.rank() > 1 || specs.size() > 1);
  };
  std::set<std::string_view> batches;
  for (const FreeAxis& free : axes) {
    if (names_a_batch(free.name)) batches.insert(free.name);
  }
  const bool is_called_so = !batches.empty();
  for (const FreeAxis& free : axes) {
    if (!is_called_so && leads(free)) batches.insert(free.name);
  }
  std::erase_if(axes, [&](const FreeAxis& free) {
    return free.name.empty() ? leads(free) : batches.contains(free.name);
  });
  for (size_t i = 1; i < axes.size(); ++i) {
    if (axes[i].input == axes[i - 1].input) axes[i].order = axes[i - 1].order + 1;
  }
  return axes;
}

}  // namespace

std::vector<std::vector<Shape>> likely_shapes(const Program& program) {
  const std::vector<TensorSpec>& specs = program.input_specs;
  if (!std::ranges::all_of(specs, &TensorSpec::has_rank)) return {};
  const std::vector<FreeAxis> lengths = lengths_of(program);

  std::vector<std::vector<Shape>> guesses;
  const auto guess = [&](auto extent_of) {
    std::vector<Shape> shapes(specs.size());
    std::ranges::transform(specs, shapes.begin(), &TensorSpec::default_shape);
    for (const FreeAxis& free : lengths) {
      // A file's own example is better than any guess.
      if (int64_t& extent = shapes[free.input][free.axis]; extent <= 1) extent = extent_of(free);
    }
    if (std::ranges::count(guesses, shapes) == 0) guesses.push_back(std::move(shapes));
  };

  const auto holds_tokens = [&](const FreeAxis& free) {
    const TensorInfo& info = specs[free.input].info;
    return is_integer(info.type) && size_of(info.type) >= sizeof(int32_t);
  };
  if (std::ranges::any_of(lengths, holds_tokens)) {
    guess([](const FreeAxis&) { return tokens; });
    // A decoder starts with empty caches.
    guess([&](const FreeAxis& free) { return holds_tokens(free) ? tokens : 0; });
  } else {
    guess([&](const FreeAxis& free) {
      const bool is_volume = specs[free.input].info.shape.rank() > 4;
      return (7 + 2 * free.order) * (is_volume ? volume_unit : image_unit);
    });
    guess([&](const FreeAxis& free) {
      return specs[free.input].info.shape.rank() <= 3 ? sound_samples : 7 * image_unit / 2;
    });
  }
  guess([](const FreeAxis&) { return 1; });
  return guesses;
}

}  // namespace ulna
