#pragma once
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "core/api/feed.pb.h"
#include "core/api/history.h"
#include "core/api/key_range.h"
#include "core/api/service.h"
#include "core/api/wire.h"

// What both ends of the feed agree on, beside core/api/feed.proto.
namespace holdfast::feed {
constexpr std::uint32_t kProtocol = 1;

// What a proxy may have at once. The upstream allows twice as much, since a message's additions
// take effect before its removals, and ends a feed that goes beyond.
constexpr std::size_t kMaxCalls = 16384;
constexpr std::size_t kMaxCallerBytes = 16 << 20;
constexpr std::size_t kMaxSubscriptionBytes = 32 << 20;
// The most credentials in one chain: a client, and the proxies after it.
constexpr int kMaxChain = 8;

// What one caller or subscription counts for against those limits.
std::size_t Weight(const Credentials& credentials);
std::size_t Weight(const KeyRange& range);

using Chain = google::protobuf::RepeatedPtrField<holdfastpb::FeedCredentials>;

void ToWire(const Credentials& credentials, Chain& out);
// The credentials of a call that `sender` forwarded. Null if the chain is empty or too long.
std::shared_ptr<const Credentials> FromWire(const Chain& chain,
                                            std::shared_ptr<const Credentials> sender);
void ToWire(const Error& error, holdfastpb::FeedError& out);
Error FromWire(const holdfastpb::FeedError& error);
void ToWire(const KeyRange& range, holdfastpb::FeedRange& out);
KeyRange FromWire(const holdfastpb::FeedRange& range);
void ToWire(const Freshness& freshness, holdfastpb::FeedFreshness& out);
Freshness FromWire(const holdfastpb::FeedFreshness& freshness);
void ToWire(const wire::Header& header, etcdserverpb::ResponseHeader& out);

// Appends a FeedChange as `field`. `previous` may be null.
void AppendChange(std::string& out, std::uint32_t field, const Record& record,
                  const Record* previous);
}  // namespace holdfast::feed
