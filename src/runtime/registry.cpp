#include "runtime/registry.hpp"

#include <algorithm>
#include <mutex>

#include "base/fail.hpp"
#include "os/fork.hpp"
#include "runtime/plugins.hpp"
#include "runtime/runtime.hpp"

namespace ulna {
namespace {

using Catalogue = std::vector<KnownBackend>;

const KnownBackend* find_in(std::span<const KnownBackend> catalogue, const std::string& id) {
  const auto found = std::ranges::find_if(catalogue, [&](const KnownBackend& known) {
    return known.problem.empty() && known.info.id == id;
  });
  return found == catalogue.end() ? nullptr : &*found;
}

/// Why a back end can't join `catalogue`, or nothing if it can.
std::string objection_to(const BackendInfo& info, const Catalogue& catalogue) {
  constexpr std::string_view allowed = "abcdefghijklmnopqrstuvwxyz0123456789_-";
  if (info.id.empty() || info.id.find_first_not_of(allowed) != std::string::npos) {
    return text("its id {} must be lower-case letters, digits, _ and -", quote(info.id));
  }
  if (info.id == "caller" || info.id == host_factory_id) {
    return text("its id {} has another meaning in reports", quote(info.id));
  }
  if (!info.make) return "its BackendInfo has no make function";
  const KnownBackend* namesake = find_in(catalogue, info.id);
  if (!namesake) return {};
  return text(
      "its id {} is taken by {}", quote(info.id),
      namesake->library.empty() ? "a built-in back end" : quote(namesake->library.string()));
}

/// The back ends that the program has registered.
class Registry {
 public:
  static Registry& instance() {
    // Never destroyed, because sessions in static storage may outlive it.
    static auto* const registry = new Registry;
    return *registry;
  }

  void add(BackendInfo info, BuiltIn built_in) {
    std::string objection = objection_to(info, after(built_in));
    const std::scoped_lock lock(mutex_);
    if (objection.empty()) objection = objection_to(info, backends_);
    check_argument(objection.empty(), "can't register the back end: {}", objection);
    backends_.push_back({std::move(info)});
  }

  Catalogue after(BuiltIn built_in) {
    Catalogue catalogue;
    for (const BackendInfo& info : built_in) catalogue.push_back({info});
    const std::scoped_lock lock(mutex_);
    catalogue.insert(catalogue.end(), backends_.begin(), backends_.end());
    return catalogue;
  }

 private:
  BriefMutex mutex_;
  Catalogue backends_;
};

void add_plugins(const std::vector<std::filesystem::path>& paths, Catalogue& catalogue) {
  for (KnownBackend& plugin : load_plugins(paths)) {
    if (plugin.problem.empty()) plugin.problem = objection_to(plugin.info, catalogue);
    if (!plugin.problem.empty()) {
      plugin.problem =
          text("can't load plug-in {}: {}", quote(plugin.library.string()), plugin.problem);
    }
    catalogue.push_back(std::move(plugin));
  }
}

[[noreturn]] void fail_unknown(const std::string& id, const Catalogue& catalogue) {
  std::vector<std::string> ids;
  std::string problems;
  for (const KnownBackend& known : catalogue) {
    if (known.problem.empty()) {
      ids.push_back(known.info.id);
    } else {
      problems += "\n  " + known.problem;
    }
  }
  fail(ErrorKind::invalid_argument,
       "there is no back end {}; choose from {}, or give the path of its plug-in{}", quote(id),
       join(ids), problems);
}

std::string why_unavailable(const BackendInfo& info) {
  try {
    return info.unavailable_because ? info.unavailable_because() : std::string();
  } catch (const std::exception& error) {
    return text("its check of the machine failed: {}", error.what());
  }
}

std::vector<BackendInfo> find_backends(const std::vector<std::string>& ids,
                                       const std::vector<std::filesystem::path>& paths,
                                       BuiltIn built_in) {
  Catalogue catalogue = Registry::instance().after(built_in);
  const auto is_known = [&](const std::string& id) { return find_in(catalogue, id) != nullptr; };
  if (!std::ranges::all_of(ids, is_known)) add_plugins(paths, catalogue);

  std::vector<BackendInfo> found;
  for (const std::string& id : ids) {
    const KnownBackend* known = find_in(catalogue, id);
    if (!known) fail_unknown(id, catalogue);
    if (const std::string reason = why_unavailable(known->info); !reason.empty()) {
      fail(ErrorKind::backend, "back end {} can't run on this machine: {}", id, reason);
    }
    found.push_back(known->info);
  }
  return found;
}

void check_backend_list(const Options& options) {
  const std::vector<std::string>& ids = options.backends;
  check_argument(!ids.empty(), "the list of back ends is empty; name at least one, such as cpu");
  check_argument(ids.size() <= Runtime::max_backends, "a session can have {} back ends, not {}",
                 Runtime::max_backends, ids.size());
  for (const std::string& id : ids) {
    check_argument(std::ranges::count(ids, id) == 1, "back end {} is listed twice", quote(id));
  }
  for (const auto& [id, values] : options.backend_options) {
    check_argument(std::ranges::count(ids, id) == 1,
                   "there are options for {}, which is not among the back ends ({})", quote(id),
                   join(ids));
  }
}

}  // namespace

void add_backend(BackendInfo info, BuiltIn built_in) {
  Registry::instance().add(std::move(info), built_in);
}

std::shared_ptr<const Runtime> make_runtime(const Options& options, BuiltIn built_in) {
  check_backend_list(options);
  return std::make_shared<const Runtime>(
      options, find_backends(options.backends, options.backend_paths, built_in));
}

std::vector<BackendStatus> describe_backends(const std::vector<std::filesystem::path>& paths,
                                             BuiltIn built_in) {
  Catalogue catalogue = Registry::instance().after(built_in);
  add_plugins(paths, catalogue);
  std::vector<BackendStatus> statuses;
  for (const auto& [info, library, problem] : catalogue) {
    if (problem.empty()) {
      statuses.push_back({info.id, info.description, why_unavailable(info), library});
    } else {
      statuses.push_back({.unavailable_because = problem, .library = library});
    }
  }
  return statuses;
}

}  // namespace ulna
