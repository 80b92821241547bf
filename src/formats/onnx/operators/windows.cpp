#include "formats/onnx/operators/windows.hpp"

#include "base/fail.hpp"

namespace ulna::onnx {
namespace {

Shape measures(std::string_view name, std::span<const int64_t> values, int64_t least) {
  check_supported(values.size() <= 3, "{} spatial axes", values.size());
  for (const int64_t value : values) {
    check_model(value >= least && value <= INT32_MAX, "its attribute {:?} can't hold {}", name,
                value);
  }
  return Shape(values);
}

}  // namespace

Shape read_measures(NodeReader& reader, std::string_view name, int64_t least) {
  return measures(name, reader.integers(name), least);
}

WindowAttributes WindowAttributes::read(NodeReader& reader) {
  WindowAttributes window{read_measures(reader, "kernel_shape", 1),
                          read_measures(reader, "strides", 1),
                          read_measures(reader, "dilations", 1)};
  const std::vector<int64_t> pads = reader.integers("pads");
  check_model(pads.size() % 2 == 0, "it has {} pads, but needs two for each axis", pads.size());

  const std::string_view mode = reader.string("auto_pad", "NOTSET");
  if (mode == "NOTSET" || mode.empty()) {
    window.pad_before = measures("pads", std::span(pads).first(pads.size() / 2), -INT32_MAX);
    window.pad_after = measures("pads", std::span(pads).last(pads.size() / 2), -INT32_MAX);
  } else if (mode == "SAME_UPPER") {
    window.same = lower::OddPadding::after;
  } else if (mode == "SAME_LOWER") {
    window.same = lower::OddPadding::before;
  } else if (mode != "VALID") {
    reader.refuse_value("auto_pad", mode);
  }
  return window;
}

Window WindowAttributes::stated(const Shape& kernel) const {
  check_model(size.rank() == 0 || size == kernel, "its kernel_shape is {}, but its weights' is {}",
              size, kernel);
  const int rank = kernel.rank();
  return {kernel, per_axis(stride, rank, 1), per_axis(dilation, rank, 1),
          per_axis(pad_before, rank, 0), per_axis(pad_after, rank, 0)};
}

MovingWindow WindowAttributes::over(const Extents& input, const Shape& kernel) const {
  lower::require_rank(input, kernel.rank() + 2, "the input");
  MovingWindow window = stated(kernel);
  if (same) {
    Extents channels_last = input;
    channels_last.erase(1);
    channels_last.push_back(input[1]);
    lower::pad_to_same(window, channels_last, *same);
  }
  return window;
}

Shape per_axis(const Shape& list, int rank, int64_t fill) {
  if (list.rank() == 0) return Shape::filled(rank, fill);
  check_model(list.rank() == rank, "{} should have one entry for each of {} spatial axes", list,
              rank);
  return list;
}

Extents spatial_extents(const Extents& shape) {
  check_model(shape.rank() >= 3, "shape {} has no spatial axis", shape);
  return Extents(std::span(shape.begin() + 2, shape.end()));
}

Term to_core(Term image) {
  return (image.rank() == 3 ? image.unsqueeze(2) : image).move_axis(1, -1);
}

MovingWindow to_core(MovingWindow window) {
  if (window.rank() != 1) return window;
  for (Shape* list : {&window.size, &window.stride, &window.dilation}) list->insert(0, 1);
  for (Extents* list : {&window.pad_before, &window.pad_after}) list->insert(0, 0);
  return window;
}

Term from_core(Term image, int rank) {
  image = image.move_axis(-1, 1);
  return rank == 3 ? image.squeeze(2) : image;
}

}  // namespace ulna::onnx
