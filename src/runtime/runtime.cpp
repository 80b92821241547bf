#include "runtime/runtime.hpp"

#include <algorithm>
#include <bit>

#include <ulna/backend/copy.hpp>
#include <ulna/backend/host_handle.hpp>

#include "base/fail.hpp"

namespace ulna {
namespace {

BackendOptionValues option_values(const BackendInfo& info, const Options& options) {
  BackendOptionValues values;
  std::vector<std::string> names;
  for (const BackendOption& option : info.options) {
    values[option.name] = option.default_value;
    names.push_back(option.name);
  }
  const auto given = options.backend_options.find(info.id);
  if (given == options.backend_options.end()) return values;
  for (const auto& [name, value] : given->second) {
    check_argument(values.contains(name), "back end {} has no option {}; it has {}", info.id,
                   quote(name), names.empty() ? "none" : join(names));
    values[name] = value;
  }
  return values;
}

FactoryEntry entry_for(const TensorHandleFactory& factory, int memory) {
  HandleCapabilities capabilities = factory.capabilities();
  if (capabilities.padded) capabilities = {.mappable = capabilities.mappable, .padded = true};
  if (!std::has_single_bit(capabilities.import_alignment) ||
      capabilities.sub_tensor_alignment == 0) {
    fail(ErrorKind::backend, "handle factory {} asks for an impossible alignment",
         quote(factory.id()));
  }
  return {&factory, capabilities, memory};
}

/// Host memory needs no mapping, so it comes first.
MemorySource best_of(MemorySource sources) {
  return (sources & MemorySource::host) == MemorySource::none ? sources : MemorySource::host;
}

}  // namespace

Runtime::Runtime(const Options& options, std::span<const BackendInfo> backends) {
  MemoryManager& memory = memories_.emplace_back();
  memory.strategy = options.memory_strategy;
  if (options.allocator) memory.allocator = options.allocator;
  if (options.pool) memory.pool = options.pool;
  factories_.push_back(entry_for(*registry_.find(host_factory_id), host));

  for (const BackendInfo& info : backends) add_backend(info, options);
  // A back end may prefer the factory of one that comes after it.
  for (BackendEntry& entry : backends_) find_preferences(entry);
  for (FactoryEntry& entry : factories_) {
    const TensorHandleFactory* paired = registry_.import_factory_for(entry.factory->id());
    const int importer = index_of_factory(paired ? paired : entry.factory);
    if (factories_[importer].capabilities.imports != MemorySource::none) entry.importer = importer;
  }

  routes_.resize(factories_.size());
  for (int factory = 0; factory < std::ssize(factories_); ++factory) {
    for (const BackendEntry& entry : backends_) {
      routes_[factory].push_back(find_route(factory, entry.preferences));
    }
    // The caller's buffers can't import: they have to be filled.
    const bool copies = factory != host && factories_[factory].capabilities.mappable;
    routes_[factory].push_back(copies ? Route{Transfer::copy} : find_route(factory, {host}));
  }
}

Runtime::~Runtime() {
  // A shared pool outlives the back ends, but their memory must not.
  for (const MemoryManager& memory : memories_) {
    if (memory.allocator != memories_[host].allocator) memory.pool->trim(memory.allocator.get());
  }
}

void Runtime::add_backend(const BackendInfo& info, const Options& options) {
  const BackendOptionValues values = option_values(info, options);
  BackendEntry& entry = backends_.emplace_back(BackendEntry{.id = info.id});
  on_behalf_of(entry, [&] {
    entry.backend = info.make(options, values);
    if (!entry.backend) fail(ErrorKind::backend, "its make function returned null");
    entry.operators = entry.backend->operators();
    entry.context = entry.backend->make_context();
    if (!entry.context) entry.context = std::make_unique<BackendContext>();
    entry.backend->register_factories(registry_);
    const int memory = add_memory(entry);
    while (factories_.size() < registry_.factories().size()) {
      factories_.push_back(entry_for(*registry_.factories()[factories_.size()], memory));
    }
  });
}

int Runtime::add_memory(const BackendEntry& entry) {
  const MemoryManager& shared = memories_[host];
  MemoryManager proposed = shared;
  if (auto allocator = entry.backend->default_allocator()) {
    proposed.allocator = std::move(allocator);
  }
  proposed.name = entry.id;
  MemoryManager memory = entry.backend->memory_manager(std::move(proposed));
  if (!memory.allocator || !memory.pool || !std::has_single_bit(memory.alignment)) {
    fail(ErrorKind::backend,
         "its memory manager needs an allocator, a pool, and a power of two to align to");
  }
  if (memory.allocator == shared.allocator && memory.alignment == shared.alignment &&
      memory.strategy == shared.strategy && memory.pool == shared.pool) {
    return host;
  }
  // Reports tell address spaces apart by name.
  if (std::ranges::count(memories_, memory.name, &MemoryManager::name) > 0) memory.name = entry.id;
  memories_.push_back(std::move(memory));
  return static_cast<int>(memories_.size()) - 1;
}

void Runtime::find_preferences(BackendEntry& entry) {
  on_behalf_of(entry, [&] {
    const std::vector<std::string> ids = entry.backend->factory_preferences();
    for (const std::string& id : ids) {
      // One that belongs to a back end which this session lacks is simply not on offer.
      if (const auto* factory = registry_.find(id)) {
        entry.preferences.push_back(index_of_factory(factory));
      }
    }
    if (entry.preferences.empty()) {
      fail(ErrorKind::backend, "none of its handle factories [{}] is registered", join(ids));
    }
  });
  if (entry.preferences != std::vector{host} || !entry.backend->takes_moving_extents())
    takes_moving_extents_ = false;
}

int Runtime::index_of_factory(const TensorHandleFactory* factory) const {
  return static_cast<int>(std::ranges::find(factories_, factory, &FactoryEntry::factory) -
                          factories_.begin());
}

std::optional<Route> Runtime::find_route(int factory, const std::vector<int>& preferences) const {
  const HandleCapabilities& from = factories_[factory].capabilities;
  for (const int preferred : preferences) {
    if (preferred == factory || factories_[preferred].importer == factory) {
      return Route{Transfer::direct, factory};
    }
  }
  for (const int preferred : preferences) {
    const int importer = factories_[preferred].importer;
    if (importer == none) continue;
    const HandleCapabilities& to = factories_[importer].capabilities;
    const MemorySource source = best_of(from.exports & to.imports);
    const bool aligned = to.import_alignment <= memories_[factories_[factory].memory].alignment;
    if (source == MemorySource::dma_buf || (source == MemorySource::host && aligned)) {
      return Route{Transfer::export_import, importer, source};
    }
  }
  for (const int preferred : preferences) {
    if (from.mappable && factories_[preferred].capabilities.mappable) {
      return Route{Transfer::copy, preferred};
    }
  }
  return std::nullopt;
}

std::string_view Runtime::id_of(int backend) const {
  return backend == caller() ? std::string_view("caller") : backends_[backend].id;
}

std::unique_ptr<TensorHandle> Runtime::make_handle(int factory, const TensorInfo& info) const {
  const FactoryEntry& entry = factories_[factory];
  auto handle = entry.factory->make(info, memories_[entry.memory].allocator);
  if (!handle) {
    fail(ErrorKind::backend, "handle factory {} made no handle for {}", quote(entry.factory->id()),
         info);
  }
  return handle;
}

std::shared_ptr<TensorHandle> Runtime::constant(const Context& context, const Value& value,
                                                int factory) const {
  if (factory == host) return std::make_shared<ReadOnlyTensorHandle>(value.tensor(context));

  return uploads_.find_or_make(value.constant.key().with(value.info, factory), [&] {
    std::shared_ptr<TensorHandle> handle = make_handle(factory, value.info);
    context.require_room(handle->storage_bytes());
    allocate_and_copy(value.constant.get(context).bytes, *handle);
    return handle;
  });
}

void rethrow_as_error(const std::string& place) {
  try {
    rethrow_at(place);
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    fail(ErrorKind::backend, "{}: {}", place, error.what());
  }
}

void on_behalf_of(const BackendEntry& entry, FunctionRef<void()> work) {
  try {
    work();
  } catch (...) {
    rethrow_as_error("back end " + entry.id);
  }
}

}  // namespace ulna
