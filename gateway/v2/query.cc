#include "gateway/v2/query.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/base/text.h"
#include "gateway/v2/path.h"

namespace holdfast::gateway::v2 {
namespace {
// The longest lease.
constexpr std::uint64_t kMaxTtlSeconds = 9'000'000'000;
// v2 knows fourteen fields, and ignores others.
constexpr std::size_t kMaxFields = 256;

std::optional<std::string> FormDecoded(std::string_view text) {
  std::string spaced(text);
  std::replace(spaced.begin(), spaced.end(), '+', ' ');
  return PercentDecoded(spaced);
}

// Reads form fields, and keeps the first error, as that is the one that etcd reports.
class Form {
 public:
  // Of two fields with one name, the first counts.
  void Add(std::string_view text) {
    while (!text.empty() && !failure_) {
      const std::string_view field = text.substr(0, text.find('&'));
      text.remove_prefix(std::min(field.size() + 1, text.size()));
      if (field.find(';') != std::string_view::npos) {
        return Refuse(kInvalidForm, "invalid semicolon separator in query");
      }
      const std::size_t equals = std::min(field.find('='), field.size());
      auto name = FormDecoded(field.substr(0, equals));
      auto value = FormDecoded(field.substr(std::min(equals + 1, field.size())));
      if (!name || !value) return Refuse(kInvalidForm, "invalid URL escape");
      if (++count_ > kMaxFields) {
        return Refuse(kInvalidForm, fmt::format("a request has at most {} fields", kMaxFields));
      }
      fields_.emplace(std::move(*name), std::move(*value));
    }
  }

  [[nodiscard]] bool Has(const std::string& name) const { return fields_.contains(name); }
  [[nodiscard]] std::string_view Text(const std::string& name) const {
    const auto found = fields_.find(name);
    return found == fields_.end() ? std::string_view() : found->second;
  }

  std::uint64_t Number(const std::string& name, const FailureKind& kind) {
    const auto number = ParseInteger<std::uint64_t>(Text(name));
    if (Has(name) && !number) Invalid(kind, name);
    return number.value_or(0);
  }

  bool Flag(const std::string& name) {
    const auto is_one_of = [text = Text(name)](std::initializer_list<std::string_view> words) {
      return std::find(words.begin(), words.end(), text) != words.end();
    };
    if (is_one_of({"true", "True", "TRUE", "t", "T", "1"})) return true;
    if (Has(name) && !is_one_of({"false", "False", "FALSE", "f", "F", "0"})) {
      Invalid(kInvalidField, name);
    }
    return false;
  }

  void Refuse(const FailureKind& kind, std::string cause) {
    if (!failure_) failure_.emplace(kind, std::move(cause));
  }
  [[nodiscard]] const std::optional<Failure>& failure() const { return failure_; }

 private:
  void Invalid(const FailureKind& kind, const std::string& name) {
    const bool bare = name == "prevExist" || name == "refresh";  // As etcd words it.
    Refuse(kind, "invalid value for " + (bare ? name : '"' + name + '"'));
  }

  std::map<std::string, std::string> fields_;
  std::size_t count_ = 0;
  std::optional<Failure> failure_;
};

void ReadPath(std::string_view escaped, Form& form, KeysQuery& query) {
  const std::optional<std::string> path = PercentDecoded(escaped);
  if (!path) return form.Refuse(kInvalidForm, "invalid URL escape");
  query.path = CleanPath(*path);
  query.ends_in_slash = path->ends_with('/');
  if (!IsPath(query.in_order ? MarkerOf(query.path) + '0' : query.path)) {
    form.Refuse(kInvalidField, fmt::format("a key has no zero byte, at most {} names and {} bytes",
                                           kMaxDepth, kMaxPathBytes));
  }
}

void ReadTtl(Form& form, KeysQuery& query) {
  if (form.Text("ttl").empty()) return;
  const std::uint64_t seconds = form.Number("ttl", kBadTtl);
  if (seconds > kMaxTtlSeconds) {
    return form.Refuse(kBadTtl, fmt::format("a TTL is at most {} seconds", kMaxTtlSeconds));
  }
  query.ttl = std::chrono::seconds(seconds);
}

Action ActionOf(std::string_view method, const KeysQuery& query, std::optional<bool> must_exist) {
  const bool compares = query.prev_index != 0 || !query.prev_value.empty();
  if (method == "DELETE") return compares ? Action::kCompareAndDelete : Action::kDelete;
  if (method == "POST") return Action::kCreate;
  if (method != "PUT") return Action::kGet;
  if (must_exist == false) return Action::kCreate;
  if (compares) return Action::kCompareAndSwap;
  return must_exist ? Action::kUpdate : Action::kSet;
}
}  // namespace

std::variant<KeysQuery, Failure> ParseQuery(std::string_view method, std::string_view path,
                                            std::string_view url_query,
                                            std::string_view form_body) {
  Form form;
  form.Add(form_body);
  form.Add(url_query);
  KeysQuery query;
  query.in_order = method == "POST";
  ReadPath(path, form, query);
  query.prev_index = form.Number("prevIndex", kBadIndex);
  query.wait_index = form.Number("waitIndex", kBadIndex);
  query.recursive = form.Flag("recursive");
  form.Flag("sorted");  // It is only checked, as every listing is sorted.
  query.wait = form.Flag("wait");
  query.dir = form.Flag("dir");
  query.quorum = form.Flag("quorum");
  query.stream = form.Flag("stream");
  if (query.wait && method != "GET") {
    form.Refuse(kInvalidField, R"("wait" can only be used with GET requests)");
  }
  query.prev_value = form.Text("prevValue");
  if (form.Has("prevValue") && query.prev_value.empty()) {
    form.Refuse(kEmptyPrevValue, R"("prevValue" cannot be empty)");
  }
  query.no_value_on_success = form.Flag("noValueOnSuccess");
  ReadTtl(form, query);
  std::optional<bool> must_exist;
  if (form.Has("prevExist")) must_exist = form.Flag("prevExist");
  query.value = form.Text("value");
  query.refresh = form.Flag("refresh");
  if (query.refresh && !query.value.empty()) {
    form.Refuse(kRefreshWithValue, "A value was provided on a refresh");
  }
  if (query.refresh && !query.ttl) form.Refuse(kRefreshWithoutTtl, "No TTL value set");
  if (const auto& failure = form.failure()) return *failure;

  query.action = ActionOf(method, query, must_exist);
  if (query.action == Action::kCreate) query.refresh = false;
  return query;
}
}  // namespace holdfast::gateway::v2
