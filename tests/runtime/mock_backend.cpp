#include "tests/runtime/mock_backend.hpp"

#include <map>
#include <set>

#include <sys/mman.h>
#include <unistd.h>

#include <ulna/backend/copy.hpp>
#include <ulna/backend/host_handle.hpp>
#include <ulna/backend/profiler.hpp>

#include "base/fail.hpp"
#include "base/tensor_info.hpp"
#include "ops/op.hpp"
#include "runtime/view_access.hpp"

namespace ulna::test {
namespace {

using Memory = Mock::Memory;

constexpr size_t import_alignment = 16;

/// Hides a host handle, so that the runtime can reach it only through the contract.
class DeviceHandle final : public TensorHandle {
 public:
  DeviceHandle(std::unique_ptr<HostTensorHandle> hidden, std::shared_ptr<Allocator> allocator,
               TensorHandle* parent = nullptr)
      : TensorHandle(std::move(allocator)), inner(std::move(hidden)), parent_(parent) {}

  const TensorInfo& info() const override { return inner->info(); }
  const Shape& strides() const override { return inner->strides(); }
  TensorHandle* parent() const override { return parent_; }
  std::byte* map(bool blocking) override { return inner->map(blocking); }
  void unmap() override {}
  void bind(const MemoryRegion& region) override { inner->bind(region); }
  bool import(const ExternalMemory& memory) override {
    return reinterpret_cast<uintptr_t>(memory.address) % import_alignment == 0 &&
           inner->import(memory);
  }
  void unimport() override { inner->unimport(); }
  std::optional<ExternalMemory> export_as(MemorySource source) override {
    return inner->export_as(source);
  }

  const std::unique_ptr<HostTensorHandle> inner;

 private:
  TensorHandle* parent_;
};

/// Its buffers are descriptors.
class MemfdAllocator final : public Allocator {
 public:
  std::shared_ptr<void> allocate(size_t bytes, size_t /*alignment*/) override {
    const auto destroy = [](const int* descriptor) {
      close(*descriptor);
      delete descriptor;
    };
    const std::shared_ptr<int> descriptor(new int(memfd_create("arena", 0)), destroy);
    return ftruncate(*descriptor, static_cast<off_t>(bytes)) == 0 ? descriptor : nullptr;
  }
};

class MemfdHandle final : public TensorHandle {
 public:
  MemfdHandle(const TensorInfo& info, std::shared_ptr<Allocator> allocator)
      : TensorHandle(std::move(allocator)), inner_(info) {}

  const TensorInfo& info() const override { return inner_.info(); }
  const Shape& strides() const override { return inner_.strides(); }
  /// Only for the mock's own workloads.
  std::byte* map(bool blocking) override { return inner_.map(blocking); }
  void unmap() override { inner_.unmap(); }
  void bind(const MemoryRegion& region) override {
    memory_ =
        ExternalMemory::dma_buf(*static_cast<int*>(region.buffer), region.offset, region.bytes);
    EXPECT_TRUE(region.bytes == 0 || inner_.import(memory_));
  }
  std::optional<ExternalMemory> export_as(MemorySource /*source*/) override { return memory_; }
  bool import(const ExternalMemory& memory) override { return inner_.import(memory); }
  void unimport() override { inner_.unimport(); }

 private:
  OwningTensorHandle inner_;
  ExternalMemory memory_;
};

Shape padded_strides(const TensorInfo& info) {
  Shape roomy = info.shape;
  for (int64_t& extent : roomy) ++extent;
  return dense_strides(roomy, static_cast<int64_t>(size_of(info.type)));
}

class MockFactory final : public TensorHandleFactory {
 public:
  MockFactory(std::string id, Memory memory, bool imports = false)
      : id_(std::move(id)), memory_(memory), imports_(imports) {}

  std::string id() const override { return id_; }

  HandleCapabilities capabilities() const override {
    if (memory_ == Memory::padded) return {.padded = true};
    if (memory_ == Memory::sealed) return {.mappable = false};
    if (memory_ == Memory::dma_buf)
      return {.mappable = false, .imports = MemorySource::host, .exports = MemorySource::dma_buf};
    return {.sub_tensors = true,
            .sub_tensor_alignment = 8,
            .imports = imports_ ? MemorySource::host : MemorySource::none,
            .exports = memory_ == Memory::importing ? MemorySource::host : MemorySource::none,
            .import_alignment = import_alignment};
  }

  std::unique_ptr<TensorHandle> make(const TensorInfo& info,
                                     const std::shared_ptr<Allocator>& allocator) const override {
    if (memory_ == Memory::dma_buf) return std::make_unique<MemfdHandle>(info, allocator);
    return std::make_unique<DeviceHandle>(
        memory_ == Memory::padded ? std::make_unique<OwningTensorHandle>(info, padded_strides(info))
                                  : std::make_unique<OwningTensorHandle>(info),
        allocator);
  }

  std::unique_ptr<TensorHandle> make_sub_tensor(TensorHandle& parent, const TensorInfo& info,
                                                size_t offset,
                                                const Shape& strides) const override {
    EXPECT_EQ(offset % capabilities().sub_tensor_alignment, 0);
    HostTensorHandle& whole = *dynamic_cast<DeviceHandle&>(parent).inner;
    return std::make_unique<DeviceHandle>(
        std::make_unique<HostTensorHandle>(whole, info, offset, strides), nullptr, &parent);
  }

 private:
  std::string id_;
  Memory memory_;
  bool imports_;
};

struct Queue final : Stream {
  void wait(Profiler* profiler) override {
    const double start = profiler ? profiler->now() : 0;
    for (const auto& job : std::exchange(jobs, {})) job();
    if (profiler) profiler->add_since(start, ProfileEvent::Kind::backend, "queue");
  }

  std::vector<std::function<void()>> jobs;
};

/// The address of each element, in order.
std::vector<const std::byte*> addresses_in(TensorHandle& handle) {
  if (handle.info().bytes() == 0) return {};
  std::vector<const std::byte*> addresses{ScopedMap(handle).data()};
  for (int axis = handle.shape().rank() - 1; axis >= 0; --axis) {
    const size_t inner = addresses.size();
    for (size_t i = inner; i < inner * handle.shape()[axis]; ++i) {
      addresses.push_back(addresses[i - inner] + handle.strides()[axis]);
    }
  }
  return addresses;
}

bool contains(const std::vector<int>& list, size_t item) {
  return std::ranges::count(list, item) > 0;
}

class MockWorkload final : public Workload {
 public:
  /// `graph` is what to compute, and has the node's inputs and outputs.
  MockWorkload(const Mock& mock, const NodeView& node, Graph graph)
      : mock_(mock), graph_(std::move(graph)) {
    traits_.kernel = "mock";
    // Memory that can't be mapped can't be given constants.
    const bool keeps = mock.memory == Memory::dma_buf || node.id() % 2 == 0;
    const bool elementwise =
        node.kind() == "unary" || node.kind() == "binary" || node.kind() == "cast";
    for (int i = 0; i < static_cast<int>(node.input_count()); ++i) {
      if (keeps && node.input(i).is_constant()) traits_.keeps.push_back(i);
      if (mock.flexible && elementwise) traits_.in_place.push_back(i);
      if (mock.flexible && (node.id() + i) % 7 != 0) traits_.strided_inputs.push_back(i);
    }
    traits_.strided_output = mock.flexible && node.id() % 5 != 0;
    if (mock.flexible && node.id() % 3 == 0) traits_.scratch_bytes = 100;
  }

  WorkloadTraits traits() const override { return traits_; }

  void run(const Operands& operands) const override {
    if (mock_.on_run) mock_.on_run(operands);
    if (mock_.asynchronous) {
      dynamic_cast<Queue&>(*operands.stream).jobs.emplace_back([this, operands] {
        compute(operands);
      });
    } else {
      compute(operands);
    }
  }

 private:
  void compute(const Operands& operands) const {
    check_layouts(operands);
    if (operands.scratch) copy_in(Tensor(operands.scratch->info()).bytes(), *operands.scratch);
    std::vector<Tensor> inputs;
    for (size_t i = 0; i < operands.inputs.size(); ++i) {
      const Value& value = graph_[graph_.inputs[i]];
      EXPECT_EQ(operands.inputs[i] == nullptr, contains(traits_.keeps, i));
      inputs.push_back(operands.inputs[i] ? Tensor(value.info) : value.tensor(Context()));
      if (operands.inputs[i]) copy_out(*operands.inputs[i], inputs.back().mutable_bytes());
    }
    const std::vector<Tensor> outputs = evaluate_graph(graph_, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      EXPECT_EQ(operands.outputs[i]->info(), outputs[i].info());
      copy_in(outputs[i].bytes(), *operands.outputs[i]);
    }
  }

  void check_dense(const TensorHandle& handle) const {
    if (mock_.memory == Memory::padded) return;
    EXPECT_EQ(handle.storage_bytes(), handle.info().bytes()) << "an operand is strided";
  }

  void check_layouts(const Operands& operands) const {
    std::set<const std::byte*> written;
    for (size_t i = 0; i < operands.outputs.size(); ++i) {
      if (i > 0 || !traits_.strided_output) check_dense(*operands.outputs[i]);
      for (const std::byte* address : addresses_in(*operands.outputs[i])) {
        ASSERT_TRUE(written.insert(address).second) << "two outputs overlap";
      }
    }
    for (size_t i = 0; i < operands.inputs.size(); ++i) {
      if (!operands.inputs[i]) continue;
      if (!contains(traits_.strided_inputs, i)) check_dense(*operands.inputs[i]);
      const std::vector<const std::byte*> read = addresses_in(*operands.inputs[i]);
      if (contains(traits_.in_place, i) && read == addresses_in(*operands.outputs[0])) continue;
      for (const std::byte* address : read) {
        ASSERT_FALSE(written.contains(address)) << "an output overlaps an input";
      }
    }
  }

  const Mock& mock_;
  Graph graph_;
  WorkloadTraits traits_;
};

class Listener final : public BackendContext {
 public:
  explicit Listener(std::vector<std::string>& log) : log_(log) {}

  void before_load(uint64_t plan) override {
    plan_ = plan;
    note("before_load", plan);
  }
  void after_load(uint64_t plan, bool loaded) noexcept override {
    note(loaded ? "loaded" : "failed", plan);
  }
  void before_unload(uint64_t plan) noexcept override { note("before_unload", plan); }
  void after_unload(uint64_t plan) noexcept override { note("after_unload", plan); }

 private:
  void note(const std::string& event, uint64_t plan) {
    log_.push_back(plan == plan_ ? event : event + " of another plan");
  }

  std::vector<std::string>& log_;
  uint64_t plan_ = 0;
};

/// Some nodes as a graph of their own. It keeps only the values that they use.
Graph extract(std::span<const NodeView> nodes, std::span<const TensorView> inputs,
              std::span<const TensorView> outputs) {
  const Graph& whole = ViewAccess::graph(nodes.front());
  Graph part;
  std::map<ValueId, ValueId> renamed;
  const auto rename = [&](ValueId value) {
    const auto [entry, added] = renamed.emplace(value, ValueId(part.values.size()));
    if (added) part.values.push_back(whole[value]);
    return entry->second;
  };
  for (const NodeView& view : nodes) {
    Node& node = part.nodes.emplace_back(node_of(view));
    for (ValueId& value : node.inputs) value = rename(value);
    for (ValueId& value : node.outputs) value = rename(value);
  }
  for (const TensorView& input : inputs) part.inputs.push_back(rename(value_of(input)));
  for (const TensorView& output : outputs) part.outputs.push_back(rename(value_of(output)));
  return part;
}

class MockBackend final : public Backend {
 public:
  MockBackend(std::string id, Mock mock) : id_(std::move(id)), mock_(std::move(mock)) {}

  std::vector<OperatorVersion> operators() const override {
    if (!mock_.operators.empty()) return mock_.operators;
    return {{"unary"}, {"binary"}, {"cast"}, {"top_k"}, {"reshape"}, {"view"}, {"concat"}};
  }

  Support supports(const NodeView& node) const override {
    return !mock_.supports || mock_.supports(node) ? Support::yes() : Support::no("is fussy");
  }

  Rewrite rewrite(const SubgraphView& subgraph) const override {
    return mock_.rewrite ? mock_.rewrite(subgraph) : Backend::rewrite(subgraph);
  }

  std::unique_ptr<Workload> make_workload(const NodeView& node) const override {
    if (const auto fused = std::static_pointer_cast<const Graph>(node.blob())) {
      return std::make_unique<MockWorkload>(mock_, node, *fused);
    }
    std::vector<TensorView> inputs;
    std::vector<TensorView> outputs;
    inputs.reserve(node.input_count());
    outputs.reserve(node.output_count());
    for (size_t i = 0; i < node.input_count(); ++i) inputs.push_back(node.input(i));
    for (size_t i = 0; i < node.output_count(); ++i) outputs.push_back(node.output(i));
    return std::make_unique<MockWorkload>(mock_, node, extract({&node, 1}, inputs, outputs));
  }

  std::unique_ptr<Stream> make_stream() const override {
    return mock_.asynchronous ? std::make_unique<Queue>() : nullptr;
  }

  void register_factories(HandleFactoryRegistry& registry) override {
    if (mock_.memory == Memory::host) return;
    registry.add(std::make_shared<MockFactory>(id_, mock_.memory));
    if (mock_.memory != Memory::importing) return;
    registry.add(std::make_shared<MockFactory>(id_ + "/import", mock_.memory, true));
    registry.pair(id_, id_ + "/import");
  }

  std::vector<std::string> factory_preferences() override {
    if (mock_.memory == Memory::host) return Backend::factory_preferences();
    return mock_.takes_host ? std::vector<std::string>{id_, "host"} : std::vector{id_};
  }

  std::shared_ptr<Allocator> default_allocator() override {
    return mock_.memory == Memory::dma_buf ? std::make_shared<MemfdAllocator>() : mock_.allocator;
  }

  MemoryManager memory_manager(MemoryManager proposed) override {
    if (mock_.memory == Memory::device) proposed.alignment = 256;
    return proposed;
  }

  std::unique_ptr<BackendContext> make_context() override {
    return mock_.log ? std::make_unique<Listener>(*mock_.log) : nullptr;
  }

 private:
  std::string id_;
  Mock mock_;
};

}  // namespace

Options options_for(std::vector<Mock> mocks) {
  // A back end can't be unregistered, so each id serves whichever mock was last given its place.
  static std::vector<Mock> current;
  static size_t registered = 0;
  current = std::move(mocks);
  Options options{.backends = {}, .threads = 1};
  for (size_t i = 0; i < current.size(); ++i) {
    const std::string id = text("mock{}", i);
    options.backends.push_back(id);
    if (i < registered) continue;
    register_backend({.id = id, .make = [id, i](const Options&, const BackendOptionValues&) {
                        return std::make_unique<MockBackend>(id, current[i]);
                      }});
    ++registered;
  }
  options.backends.emplace_back("reference");
  return options;
}

Substitution fuse(const SubgraphView& subgraph, std::vector<NodeView> nodes) {
  Substitution fused{std::move(nodes), "fused"};
  fused.inputs = subgraph.inputs_of(fused.nodes);
  fused.outputs = subgraph.outputs_of(fused.nodes);
  fused.blob = std::make_shared<const Graph>(extract(fused.nodes, fused.inputs, fused.outputs));
  return fused;
}

std::vector<Tensor> evaluate_graph(const Graph& graph, const std::vector<Tensor>& inputs) {
  std::vector<Tensor> values;
  values.reserve(graph.values.size());
  for (const Value& value : graph.values) {
    values.push_back(value.constant ? value.tensor(Context()) : Tensor(value.info));
  }
  for (size_t i = 0; i < inputs.size(); ++i) values[index_of(graph.inputs[i])] = inputs[i];
  const auto select = [&](const ValueIds& ids) {
    std::vector<Tensor> tensors;
    tensors.reserve(ids.size());
    for (const ValueId id : ids) tensors.push_back(values[index_of(id)]);
    return tensors;
  };
  for (const Node& node : graph.nodes)
    node.op.evaluate(Context(), select(node.inputs), select(node.outputs));
  return select(graph.outputs);
}

}  // namespace ulna::test
