#include <algorithm>

#include "core/base/logger.h"
#include "core/base/text.h"
#include "gateway/v1/bodies/json.h"
#include "gateway/v1/routes.h"

namespace holdfast::gateway {
namespace {
Result<std::string> Decoded(std::string_view text) {
  if (auto decoded = PercentDecoded(text)) return std::move(*decoded);
  return Invalid("a % in the URL is not followed by two hex digits; write the sign itself as %25");
}

Error UnknownParameter(const Route& route, std::string_view name) {
  std::string known = route.pattern.ends_with("{key}") ? "key" : "";
  for (const Parameter& each : route.parameters)
    known.append(known.empty() ? "" : ", ").append(each.name);
  return Invalid("unknown parameter " + Quoted(name) + "; " + std::string(route.method) + " " +
                 std::string(route.pattern) + " takes " + (known.empty() ? "none" : known));
}

Result<std::int64_t> NumberOf(const Parameter& parameter, std::string_view text) {
  std::string_view expected = "a value";
  switch (parameter.kind) {
    case Parameter::kFlag:
      if (text.empty() || text == "1" || EqualsIgnoringCase(text, "true")) return 1;
      if (text == "0" || EqualsIgnoringCase(text, "false")) return 0;
      expected = "no value, or true or false";
      break;
    case Parameter::kNumber:
      if (const auto number = ParseInteger<std::int64_t>(text); number > 0) return *number;
      expected = "a whole number, 1 or more";
      break;
    case Parameter::kDuration:
      if (const auto time = ParseDuration(text)) return time->count();
      expected = "a length of time, such as 30s or 5m";
      break;
    case Parameter::kLease:
      if (const auto lease = ParseLease(text)) return Raw(*lease);
      expected = "a lease id, in hex";
      break;
    case Parameter::kMomentOrZero:
      if (text == "0") return 0;
      [[fallthrough]];
    case Parameter::kMoment:
      if (const auto moment = Moment::Parse(text)) return moment->revision;
      expected = kMomentForms;
      break;
    case Parameter::kText:
      if (!text.empty()) return 0;
  }
  return Invalid("the parameter " + Quoted(parameter.name) + " takes " + std::string(expected) +
                 ", not " + Quoted(text));
}
}  // namespace

Result<Arguments> Arguments::Parse(const Route& route,
                                   const std::vector<std::string_view>& segments,
                                   std::string_view query) {
  Arguments arguments;
  for (const std::string_view segment : segments) {
    Result<std::string> decoded = Decoded(segment);
    HOLDFAST_TRY(decoded);
    arguments.segments_.push_back(std::move(*decoded));
  }
  for (const std::string_view pair : SplitList(query, '&')) {
    const std::size_t equals = pair.find('=');
    const Result<std::string> name = Decoded(pair.substr(0, equals));
    HOLDFAST_TRY(name);
    const Result<std::string> text =
        Decoded(equals == std::string_view::npos ? "" : pair.substr(equals + 1));
    HOLDFAST_TRY(text);
    // Browsers and most libraries cannot send a path that ends in "." or "..", however it is
    // encoded.
    if (*name == "key" && route.pattern.ends_with("{key}")) {
      if (!arguments.segments_.back().empty()) return Invalid("the key is given twice");
      arguments.segments_.back() = *text;
      continue;
    }
    const auto parameter = std::find_if(route.parameters.begin(), route.parameters.end(),
                                        [&](const Parameter& each) { return each.name == *name; });
    if (parameter == route.parameters.end()) return UnknownParameter(route, *name);
    const Result<std::int64_t> number = NumberOf(*parameter, *text);
    HOLDFAST_TRY(number);
    const bool is_time =
        *number == 0 && *text != "0" &&
        (parameter->kind == Parameter::kMoment || parameter->kind == Parameter::kMomentOrZero);
    if (!arguments.values_.emplace(parameter->name, Value{*text, *number, is_time}).second) {
      return Invalid("the parameter " + Quoted(*name) + " is given twice");
    }
  }
  if (arguments.Time("ttl") == Duration()) return Invalid("ttl must be more than zero");
  if (arguments.Time("ttl") && arguments.Lease() != kNoLease)
    return Invalid("give ttl or lease, not both");
  return arguments;
}

std::optional<std::int64_t> Arguments::Number(std::string_view name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? std::nullopt : std::optional(found->second.number);
}

std::optional<Duration> Arguments::Time(std::string_view name) const {
  const auto number = Number(name);
  return number ? std::optional(Duration(*number)) : std::nullopt;
}

Freshness Arguments::Bound() const {
  return {.max_stale = Time("max_stale"),
          .min_revision = Revision(Number("min_revision").value_or(0))};
}

std::optional<std::int64_t> Arguments::Seconds(std::string_view name) const {
  const auto time = Time(name);
  return time ? std::optional(std::chrono::ceil<std::chrono::seconds>(*time).count())
              : std::nullopt;
}

std::optional<std::string_view> Arguments::NextTime() const {
  const auto found =
      std::ranges::find_if(values_, [](const auto& each) { return each.second.is_time; });
  return found == values_.end() || Text("cursor") ? std::nullopt : std::optional(found->first);
}

holdfastpb::RevisionAtRequest Arguments::QuestionFor(std::string_view name, bool prefix) const {
  const Moment moment = Moment::Parse(values_.at(name).text).value_or(Moment());
  holdfastpb::RevisionAtRequest request = moment.Question(segment(), prefix, name == "from");
  request.set_serializable(Serializable());
  return request;
}

void Arguments::Resolve(std::string_view name, std::int64_t revision) {
  Value& value = values_.at(name);
  value.number = revision + (name == "from" ? 1 : 0);
  value.is_time = false;
}

std::optional<std::string> Arguments::Text(std::string_view name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? std::nullopt : std::optional(found->second.text);
}
}  // namespace holdfast::gateway
