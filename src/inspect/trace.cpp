#include <nlohmann/json.hpp>

#include <ulna/profile.hpp>

namespace ulna {
namespace {

using Json = nlohmann::json;

constexpr int host_track = 1;
constexpr int device_track = 2;
constexpr double microseconds = 1e6;

Json track_named(int track, const char* name) {
  return {
      {"ph", "M"}, {"name", "thread_name"}, {"pid", 1}, {"tid", track}, {"args", {{"name", name}}}};
}

Json span_of(const ProfileEvent& event) {
  Json details{{"step", event.step}};
  if (!event.backend.empty()) {
    details.update({{"backend", event.backend},
                    {"kernel", event.kernel},
                    {"shape", to_string(event.shape)},
                    {"multiply_adds", event.multiply_adds},
                    {"bytes", event.bytes}});
  }
  for (const SourceNode& source : event.sources) {
    details["sources"].push_back({{"op", source.op}, {"name", source.name}});
  }
  if (event.kind == ProfileEvent::Kind::planning && !event.origin.empty())
    details["fixed_by"] = event.origin;
  if (!event.tensor.empty()) details["tensor"] = event.tensor;
  return {{"ph", "X"},
          {"name", event.name},
          {"cat", to_string(event.kind)},
          {"ts", event.start * microseconds},
          {"dur", event.duration * microseconds},
          {"pid", 1},
          {"tid", event.kind == ProfileEvent::Kind::backend ? device_track : host_track},
          {"args", details}};
}

}  // namespace

std::string Profile::to_trace() const {
  Json events{track_named(host_track, "steps"), track_named(device_track, "back ends")};
  for (const ProfileEvent& event : latest_) events.push_back(span_of(event));
  // Names in model files need not be UTF-8, but JSON must be.
  return Json{{"traceEvents", events}}.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace ulna
