#pragma once
#include <cstdint>
#include <string>
#include <string_view>

#include "core/api/etcd/header.pb.h"
#include "gateway/http/exchange.h"
#include "gateway/v2/failure.h"
#include "gateway/v2/node.h"

// v2's JSON and headers.
namespace holdfast::gateway::v2 {
constexpr std::string_view kJson = "application/json";

// Formats the id of a cluster or a member.
std::string Hex(std::uint64_t id);
// Appends the time in quotes, as RFC 3339 in UTC.
void AppendTime(std::string& out, WallTime time);

// Appends a node's JSON members, without the braces. Its TTL is what remains at `now`.
void AppendNodeMembers(std::string& out, const Node& node, WallTime now);
// Returns one line of JSON.
std::string EventJson(const Event& event, WallTime now);

void AddClusterId(Exchange& exchange, const etcdserverpb::ResponseHeader& header);
// Adds the headers with the cluster's id, revision and term.
void AddIndexes(Exchange& exchange, const etcdserverpb::ResponseHeader& header);

// For these two, `header` is empty if the cluster has not answered.
std::string FailureJson(const Failure& failure, const etcdserverpb::ResponseHeader& header);
void RespondWithFailure(Exchange& exchange, const Failure& failure,
                        const etcdserverpb::ResponseHeader& header = {});
// Responds with an error in the form that v2 uses outside /v2/keys.
void RespondWithMessage(Exchange& exchange, int status, std::string_view message);
// Answers 405 unless the request's method is in the list, such as "GET,HEAD".
bool AllowMethods(Exchange& exchange, std::string_view methods);
}  // namespace holdfast::gateway::v2
