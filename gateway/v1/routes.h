#pragma once
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/ids.h"
#include "gateway/common/backend.h"
#include "gateway/common/duration.h"
#include "gateway/history/moment.h"
#include "gateway/http/exchange.h"
#include "gateway/http/problem.h"

// Holdfast's own HTTP API, under /v1. One table of routes drives the dispatch, the checking of
// parameters and /v1/openapi.json, so the three cannot disagree.
namespace holdfast::gateway {
class V1Call;
class LockElectionService;

struct Parameter {
  enum Kind : std::uint8_t { kFlag, kNumber, kDuration, kLease, kText, kMoment, kMomentOrZero };

  std::string_view name;
  Kind kind;
  std::string_view help;
};

struct Route {
  std::string_view method;
  // {key} and {lock} take the rest of the path; other names take one segment.
  std::string_view pattern;
  std::string_view summary;
  std::vector<Parameter> parameters;
  // Names of schemas in the OpenAPI document. No `body` means that one is refused.
  std::string_view body;
  std::string_view answer;
  void (*run)(V1Call&);  // Null for the watch and the load, which have their own Responders.
};

constexpr std::string_view kBytesSchema = "Bytes";
constexpr std::string_view kTextSchema = "Text";
constexpr std::string_view kExportSchema = "ExportedKey";  // One to a line.

const std::vector<Route>& AllRoutes();
std::string OpenApiDocument();

// The arguments in a request's path and query. Each has been checked against its Parameter::Kind.
class Arguments {
 public:
  static Result<Arguments> Parse(const Route& route, const std::vector<std::string_view>& segments,
                                 std::string_view query);

  // The path's variable parts, decoded.
  [[nodiscard]] const std::string& segment(std::size_t index = 0) const {
    return segments_.at(index);
  }
  [[nodiscard]] bool Flag(std::string_view name) const { return Number(name).value_or(0) != 0; }
  [[nodiscard]] std::optional<std::int64_t> Number(std::string_view name) const;
  [[nodiscard]] std::optional<Duration> Time(std::string_view name) const;
  // Returns a duration in whole seconds, rounded up.
  [[nodiscard]] std::optional<std::int64_t> Seconds(std::string_view name) const;
  [[nodiscard]] LeaseId Lease() const { return LeaseId{Number("lease").value_or(0)}; }
  [[nodiscard]] std::optional<std::string> Text(std::string_view name) const;
  // From max_stale and min_revision, either of which overrides `stale`.
  [[nodiscard]] Freshness Bound() const;
  [[nodiscard]] bool Serializable() const { return Flag("stale") && !Bound().given(); }

  // A Parameter::kMoment is a Number once it is a revision. This gives the name of one that is
  // still a time. A cursor holds its own revisions, so with one the times are left at 0.
  [[nodiscard]] std::optional<std::string_view> NextTime() const;
  [[nodiscard]] holdfastpb::RevisionAtRequest QuestionFor(std::string_view name, bool prefix) const;
  // Takes the answer to that. `from` becomes the first revision from its time on.
  void Resolve(std::string_view name, std::int64_t revision);

 private:
  struct Value {
    std::string text;
    std::int64_t number = 0;
    bool is_time = false;
  };
  std::vector<std::string> segments_;
  std::map<std::string_view, Value> values_;
};

// The 404 for a path that matches no route.
Problem NothingAt(std::string_view path);
std::unique_ptr<Responder> RouteV1(const Backend& backend, LockElectionService& locks,
                                   Exchange& exchange);
std::unique_ptr<Responder> ServeWatch(const Backend& backend, Exchange& exchange,
                                      const Arguments& arguments);
std::unique_ptr<Responder> ServeLoad(const Backend& backend, Exchange& exchange,
                                     const Arguments& arguments);
}  // namespace holdfast::gateway
