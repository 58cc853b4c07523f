#include "gateway/v2/replies.h"

#include <fmt/core.h>

#include <algorithm>
#include <ctime>

#include "core/api/errors.h"
#include "core/base/text.h"
#include "gateway/http/problem.h"

namespace holdfast::gateway::v2 {
namespace {
struct HeaderName {
  std::string_view lower;
  std::string_view as_etcd;
};

// Shell scripts pick these out of curl's output with grep, so HTTP/1 gets etcd's capitals.
void Add(Exchange& exchange, HeaderName name, std::string value) {
  exchange.AddHeader(exchange.request().http2 ? name.lower : name.as_etcd, std::move(value));
}

void AddEtcdIndex(Exchange& exchange, std::int64_t revision) {
  Add(exchange, {"x-etcd-index", "X-Etcd-Index"}, std::to_string(revision));
}

FailureKind KindOf(const Error& error, int status) {
  if (status == 401 || status == 403) return kUnauthorized;
  if (status == 400 || status == 413) return {kInvalidField.code, status, kInvalidField.message};
  // etcd answers 500 to these two, and v2's clients know that.
  if (error == errors::kNoLeader || error == errors::kTimedOut) return kInternal;
  // On a 500 clients try the next endpoint, which would not help a tenant that is over its quota.
  const bool keeps_status = status == 429 || status == 503;
  return {kInternal.code, keeps_status ? status : kInternal.status, kInternal.message};
}

void AppendKeyAndKind(std::string& out, const Node& node) {
  AppendJsonString(out += R"("key":)", node.path);
  if (node.dir) out += R"(,"dir":true)";
}

void AppendIndexes(std::string& out, const Node& node) {
  AppendInteger(out += R"(,"modifiedIndex":)", node.metadata.modified);
  AppendInteger(out += R"(,"createdIndex":)", node.metadata.created);
}

void AppendMembers(std::string& out, const Node& node, WallTime now, bool expired) {
  AppendKeyAndKind(out, node);
  if (!node.dir) AppendJsonString(out += R"(,"value":)", node.value);
  if (node.metadata.expires != kNoExpiry) {
    AppendTime(out += R"(,"expiration":)", node.metadata.expires);
    // A lease can outlast that time, and clients take a missing TTL for none.
    const auto left =
        std::max(std::chrono::ceil<std::chrono::seconds>(node.metadata.expires - now), 1s);
    if (!expired) AppendInteger(out += R"(,"ttl":)", left.count());
  }
  AppendIndexes(out, node);
}
}  // namespace

Failure::Failure(const Error& error) : kind(kInternal) {
  Problem problem(error);
  kind = KindOf(error, problem.status);
  cause = std::move(problem.detail);
}

std::string Hex(std::uint64_t id) { return fmt::format("{:x}", id); }

void AppendTime(std::string& out, WallTime time) {
  // The format has four digits for the year.
  constexpr std::time_t kLastSecond = 253'402'300'799;
  const std::time_t seconds = std::min<std::time_t>(time / 1s, kLastSecond);
  std::tm parts{};
  char text[32];
  const std::size_t size = std::strftime(text, sizeof text, "%FT%T", gmtime_r(&seconds, &parts));
  out += fmt::format(R"("{}.{:03}Z")", std::string_view(text, size), (time % 1s).count());
}

void AppendNodeMembers(std::string& out, const Node& node, WallTime now) {
  if (node.path != "/") return AppendMembers(out, node, now, false);
  out += R"("dir":true)";
}

std::string EventJson(const Event& event, WallTime now) {
  std::string out = fmt::format(R"({{"action":"{}","node":{{)", NameOf(event.action));
  if (event.removes()) {
    AppendKeyAndKind(out, event.node);
    AppendIndexes(out, event.node);
  } else {
    AppendNodeMembers(out, event.node, now);
  }
  if (event.previous) {
    AppendMembers(out += R"(},"prevNode":{)", *event.previous, now,
                  event.action == Action::kExpire);
  }
  return out += "}}\n";
}

void AddClusterId(Exchange& exchange, const etcdserverpb::ResponseHeader& header) {
  if (header.cluster_id() == 0) return;
  Add(exchange, {"x-etcd-cluster-id", "X-Etcd-Cluster-Id"}, Hex(header.cluster_id()));
}

void AddIndexes(Exchange& exchange, const etcdserverpb::ResponseHeader& header) {
  AddClusterId(exchange, header);
  AddEtcdIndex(exchange, header.revision());
  // v3's responses hold no Raft index. Clients only expect this number to rise.
  Add(exchange, {"x-raft-index", "X-Raft-Index"}, std::to_string(header.revision()));
  Add(exchange, {"x-raft-term", "X-Raft-Term"}, std::to_string(header.raft_term()));
}

std::string FailureJson(const Failure& failure, const etcdserverpb::ResponseHeader& header) {
  std::string body =
      fmt::format(R"({{"errorCode":{},"message":"{}")", failure.kind.code, failure.kind.message);
  if (!failure.cause.empty()) AppendJsonString(body += R"(,"cause":)", failure.cause);
  AppendInteger(body += R"(,"index":)", header.revision());
  return body += "}\n";
}

void RespondWithFailure(Exchange& exchange, const Failure& failure,
                        const etcdserverpb::ResponseHeader& header) {
  AddClusterId(exchange, header);
  AddEtcdIndex(exchange, header.revision());
  if (failure.kind.status == 429 || failure.kind.status == 503)
    exchange.AddHeader("retry-after", "1");
  exchange.Respond(failure.kind.status, kJson, FailureJson(failure, header));
}

void RespondWithMessage(Exchange& exchange, int status, std::string_view message) {
  std::string body = R"({"message":)";
  AppendJsonString(body, message);
  exchange.Respond(status, kJson, body += '}');
}

bool AllowMethods(Exchange& exchange, std::string_view methods) {
  const std::vector<std::string_view> allowed = SplitList(methods, ',');
  if (std::find(allowed.begin(), allowed.end(), exchange.request().method()) != allowed.end()) {
    return true;
  }
  exchange.AddHeader("allow", std::string(methods));
  exchange.Respond(405, "text/plain; charset=utf-8", "Method Not Allowed\n");
  return false;
}
}  // namespace holdfast::gateway::v2
