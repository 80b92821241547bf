#include <algorithm>
#include <ranges>

#include "ops/shapes.hpp"
#include "runtime/schedule.hpp"

// Tensors with the same bytes form a family: a reshape's two sides, or those of a step that runs in
// place. A family may lie within another: a slice in its source, or a part in its concatenation.
// Steps are taken in order, and each decision holds whatever is decided later. Offsets and row
// strides must also hold whatever extents move.

namespace ulna {
namespace {

/// A slice keeps all its source alive. That is worth it if the slices make up this much of it.
constexpr size_t least_sliced_share = 4;

bool contains(const std::vector<int>& list, int item) {
  return std::ranges::find(list, item) != list.end();
}

int64_t row_bytes(const TensorInfo& info) {
  return info.shape.back() * static_cast<int64_t>(size_of(info.type));
}

/// Whether a view's elements lie in order, in rows that start `pitch` elements apart.
bool has_rows(const Shape& shape, const Shape& strides, int64_t pitch) {
  int64_t expected = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] > 1 && strides[axis] != expected) return false;
    expected = axis == shape.rank() - 1 ? pitch : expected * shape[axis];
  }
  return true;
}

/// Named by the index of its first tensor.
struct Family {
  /// The member that says where the memory is.
  int owner = none;
  int parent = none;
  size_t offset = 0;
  /// Unless 0, the family is a range of each row of its parent, whose rows are this long.
  int64_t row_stride = 0;
  /// How many reads and writes of its members need them dense.
  int dense_needs = 0;

  /// Leads to the outermost family with this memory, whose `last_read` covers all within it.
  int outer = none;
  /// Until this step, nothing may overwrite the family.
  int last_read = 0;
  /// Marks the parts of one concatenation.
  int seen_at = none;
};

class MemorySharer {
 public:
  explicit MemorySharer(Schedule& schedule)
      : schedule_(schedule),
        tensors_(schedule.tensors),
        families_(tensors_.size()),
        family_of_(tensors_.size()),
        sliced_bytes_(tensors_.size()) {
    for (int tensor = 0; tensor < std::ssize(tensors_); ++tensor) {
      family_of_[tensor] = families_[tensor].owner = families_[tensor].outer = tensor;
    }
  }

  void share_all() {
    for (int time = 0; time < std::ssize(schedule_.steps); ++time) note_uses(time);
    for (int time = 0; time < std::ssize(schedule_.steps); ++time) share(time);
    for (int tensor = 0; tensor < std::ssize(tensors_); ++tensor) place(tensor);
    find_updated_inputs();
  }

 private:
  Family& family(int tensor) { return families_[family_of_[tensor]]; }
  const TensorInfo& info(int tensor) const { return *tensors_[tensor].info; }
  const FactoryEntry& factory(int tensor) const {
    return schedule_.runtime.factories()[tensors_[tensor].factory];
  }

  /// Whether the length of a tensor's rows moves.
  bool rows_move(int tensor) const {
    const Extents* shape = schedule_.moving_shape(tensor);
    return shape != nullptr && shape->back().moves();
  }

  /// Spares a search of the list for each input, of which a concatenation may have thousands.
  void mark_strided_inputs(const Step& step) {
    strided_.assign(step.input_count, false);
    for (const int index : step.traits.strided_inputs) strided_[index] = true;
  }

  void note_uses(int time) {
    const Step& step = schedule_.steps[time];
    const std::span<const int> inputs = schedule_.inputs_of(step);
    mark_strided_inputs(step);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i] == none || !step.runs()) continue;
      families_[inputs[i]].last_read = time;
      if (!strided_[i]) ++families_[inputs[i]].dense_needs;
    }
    const std::span<const int> outputs = schedule_.outputs_of(step);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (i > 0 || !step.traits.strided_output) ++families_[outputs[i]].dense_needs;
    }
    if (step.kind == Step::Kind::work && inputs.size() == 1 && inputs[0] != none &&
        schedule_.graph().nodes[step.node].as<op::View>()) {
      sliced_bytes_[inputs[0]] += info(outputs[0]).bytes();
    }
  }

  void share(int time) {
    Step& step = schedule_.steps[time];
    if (step.kind == Step::Kind::import) {
      enclose(schedule_.outputs_of(step)[0], schedule_.inputs_of(step)[0]);
    }
    if (step.kind != Step::Kind::work || step.output_count == 0) return;
    if (!alias(step, time)) {
      run_in_place(step, time);
      return;
    }
    step.kind = Step::Kind::alias;
    step.has_scratch = false;
    step.workload.reset();
  }

  bool alias(const Step& step, int time) {
    const Node& node = schedule_.graph().nodes[step.node];
    if (!node.as<op::Reshape>() && !node.as<op::View>() && !node.as<op::Concat>()) return false;
    const std::span<const int> inputs = schedule_.inputs_of(step);
    const int output = schedule_.outputs_of(step)[0];
    const auto shareable = [&](int input) {
      return input != none && tensors_[input].home != Home::constant &&
             tensors_[input].factory == tensors_[output].factory;
    };
    if (!factory(output).capabilities.sub_tensors || !std::ranges::all_of(inputs, shareable)) {
      return false;
    }
    if (const auto* view = node.as<op::View>()) return alias_view(*view, step, inputs[0], output);
    if (const auto* concat = node.as<op::Concat>()) return alias_parts(*concat, step, time, output);
    return alias_whole(inputs[0], output);
  }

  bool alias_whole(int input, int output) {
    if (family(input).row_stride != 0 || !join(input, output)) return false;
    ++family(input).dense_needs;
    return true;
  }

  bool alias_view(const op::View& view, const Step& step, int input, int output) {
    const Shape& source = info(input).shape;
    const auto [start, strides] = addressing_of(view, source);
    const bool dense = has_rows(view.shape, strides, view.shape.back());
    if (dense && view.shape.elements() == source.elements()) return alias_whole(input, output);

    const size_t offset = start * size_of(info(input).type);
    if (!is_movable(output) || !is_aligned(offset, output) || !is_worth_slicing(input, output)) {
      return false;
    }
    const auto moving = schedule_.moving_operators.find(step.node);
    if (moving != schedule_.moving_operators.end() && moving->second.extents("starts").moves())
      return false;
    const bool moves = schedule_.moving_shape(input) != nullptr;

    if (dense && family(input).row_stride == 0 && (offset == 0 || !moves)) {
      ++family(input).dense_needs;
      nest(output, input, offset, 0);
      return true;
    }
    const bool columns =
        has_rows(view.shape, strides, source.back()) &&
        view.shape.elements() / view.shape.back() * source.back() == source.elements() &&
        start + view.shape.back() <= source.back();
    const int own_needs = step.traits.strided_output ? 0 : 1;
    if (!columns || family(output).dense_needs > own_needs) return false;
    if (rows_move(input) || rows_move(output) || (moves && !std::ranges::is_sorted(view.axes)))
      return false;
    if (!contains(step.traits.strided_inputs, 0)) --family(input).dense_needs;
    nest(output, input, offset, row_bytes(info(input)));
    return true;
  }

  bool is_worth_slicing(int input, int output) {
    const Family& source = outermost(input);
    return tensors_[source.owner].home != Home::arena ||
           family(output).last_read <= source.last_read ||
           sliced_bytes_[input] * least_sliced_share >= info(input).bytes();
  }

  /// Has the parts of a concatenation written straight into it: all of them, or none.
  bool alias_parts(const op::Concat& concat, const Step& step, int time, int output) {
    const Shape& whole = info(output).shape;
    const int64_t rows = whole.elements(0, concat.axis);
    if (rows > 1 && concat.axis != whole.rank() - 1) return false;

    const std::span<const int> parts = schedule_.inputs_of(step);
    mark_strided_inputs(step);
    size_t offset = 0;
    for (size_t i = 0; i < parts.size(); ++i) {
      const size_t bytes = info(parts[i]).bytes();
      if (rows > 1 ? rows_move(parts[i]) : schedule_.moving_shape(parts[i]) && i + 1 < parts.size())
        return false;
      if (bytes == 0) continue;
      Family& part = family(parts[i]);
      if (!is_movable(parts[i]) || std::exchange(part.seen_at, time) == time ||
          !is_aligned(offset, output) || (rows > 1 && part.dense_needs > (strided_[i] ? 0 : 1))) {
        return false;
      }
      offset += bytes / rows;
    }

    offset = 0;
    for (const int part : parts) {
      const size_t bytes = info(part).bytes();
      if (bytes > 0) nest(part, output, offset, rows > 1 ? row_bytes(info(output)) : 0);
      offset += bytes / rows;
    }
    // Whether the result could itself be strided now depends on its parts, not on the workload.
    if (!step.traits.strided_output) --family(output).dense_needs;
    if (rows == 1) ++family(output).dense_needs;
    return true;
  }

  void run_in_place(const Step& step, int time) {
    const int output = schedule_.outputs_of(step)[0];
    if (schedule_.runtime.memories()[factory(output).memory].strategy == MemoryStrategy::no_reuse)
      return;
    for (const int index : step.traits.in_place) {
      const int input = schedule_.inputs_of(step)[index];
      if (input == none || !can_hold(input, output) || !can_overwrite(input, step, time)) continue;
      join(input, output);
      if (row_bytes(info(input)) != row_bytes(info(output))) ++family(input).dense_needs;
      return;
    }
  }

  bool can_hold(int input, int output) const {
    if (tensors_[input].factory != tensors_[output].factory) return false;
    // Without sub-tensors, the two must be one handle.
    if (!factory(output).capabilities.sub_tensors) return info(input) == info(output);
    return size_of(info(input).type) == size_of(info(output).type) &&
           info(input).bytes() == info(output).bytes();
  }

  /// Nothing in the input's memory may be read later, nor by this step in another order.
  bool can_overwrite(int input, const Step& step, int time) {
    if (!is_movable(input) || family(input).last_read > time) return false;
    const std::span<const int> inputs = schedule_.inputs_of(step);
    for (int i = 0; i < step.input_count; ++i) {
      if (inputs[i] == none || &outermost(inputs[i]) != &family(input)) continue;
      if (inputs[i] != input || !contains(step.traits.in_place, i)) return false;
    }
    return true;
  }

  // ---- The caller's buffers ----

  /// The port of which a tensor is the whole, or `none`.
  int port_of(int tensor, Home home) const {
    const PlannedTensor& owner = tensors_[tensors_[tensor].owner];
    return owner.home == home && owner.info->bytes() == info(tensor).bytes() ? owner.port : none;
  }

  /// An input may be updated where it lies by the last step that reads it.
  void find_updated_inputs() {
    schedule_.updated_outputs.assign(schedule_.inputs.size(), none);
    std::vector<int> reads(tensors_.size());
    for (const Step& step : std::views::reverse(schedule_.steps)) {
      if (!step.runs()) continue;
      const std::span<const int> inputs = schedule_.inputs_of(step);
      for (const int input : inputs) {
        if (input != none) ++reads[tensors_[input].backing];
      }
      for (const auto [input, output] : step.traits.updates) {
        const int port = inputs[input] == none ? none : port_of(inputs[input], Home::input);
        if (port == none || reads[tensors_[inputs[input]].backing] > 1) continue;
        schedule_.updated_outputs[port] = port_of(schedule_.outputs_of(step)[output], Home::output);
      }
    }
  }

  // ---- Families ----

  /// Whether a tensor's family has arena memory to itself, which could as well be elsewhere.
  bool is_movable(int tensor) {
    return family(tensor).parent == none && tensors_[family(tensor).owner].home == Home::arena;
  }

  bool is_aligned(size_t offset, int tensor) const {
    return offset % factory(tensor).capabilities.sub_tensor_alignment == 0;
  }

  /// Adds a step's result to the family of its input. If the result is the caller's, they all are.
  bool join(int input, int output) {
    if (tensors_[output].home != Home::arena) {
      if (!is_movable(input)) return false;
      family(input).owner = output;
    }
    family(input).dense_needs += family(output).dense_needs;
    enclose(output, input);
    family_of_[output] = family_of_[input];
    return true;
  }

  void nest(int inner, int outer, size_t offset, int64_t row_stride) {
    Family& nested = family(inner);
    nested.parent = family_of_[outer];
    nested.offset = offset;
    nested.row_stride = row_stride;
    enclose(inner, outer);
  }

  /// Keeps the memory of `outer` alive whenever `inner` is.
  void enclose(int inner, int outer) {
    Family& enclosed = family(inner);
    Family& top = outermost(outer);
    top.last_read = std::max(top.last_read, enclosed.last_read);
    enclosed.outer = top.outer;
  }

  Family& outermost(int tensor) {
    int index = family_of_[tensor];
    while (families_[index].outer != index) {
      index = families_[index].outer = families_[families_[index].outer].outer;
    }
    return families_[index];
  }

  /// Makes a family, and those that it lies within, children of the one that has the memory.
  void flatten(int index) {
    for (; families_[index].parent != none; index = families_[index].parent) path_.push_back(index);
    for (; !path_.empty(); path_.pop_back()) {
      Family& inner = families_[path_.back()];
      if (inner.parent == index) continue;
      const Family& parent = families_[inner.parent];
      inner.offset += parent.offset;
      if (parent.row_stride != 0) inner.row_stride = parent.row_stride;
      inner.parent = index;
    }
  }

  void place(int index) {
    flatten(family_of_[index]);
    const Family& own = family(index);
    PlannedTensor& tensor = tensors_[index];
    tensor.owner = own.parent == none ? own.owner : families_[own.parent].owner;
    tensor.offset = own.offset;
    tensor.row_stride = own.row_stride;
    tensor.backing = outermost(index).owner;
  }

  Schedule& schedule_;
  std::vector<PlannedTensor>& tensors_;
  std::vector<Family> families_;
  std::vector<int> family_of_;
  /// For each tensor, the size of all views of it.
  std::vector<uint64_t> sliced_bytes_;
  std::vector<uint8_t> strided_;
  std::vector<int> path_;
};

}  // namespace

void share_memory(Schedule& schedule) {
  MemorySharer(schedule).share_all();
}

}  // namespace ulna
