#include "core/feed/protocol.h"

namespace holdfast::feed {
namespace {
// Roughly the memory that either end spends on keeping track of one.
constexpr std::size_t kOverhead = 256;
}  // namespace

std::size_t Weight(const Credentials& credentials) {
  return kOverhead + credentials.token.size() + credentials.user.size() +
         credentials.password.size() + credentials.certificate_name.size() +
         credentials.address.size() + (credentials.via ? Weight(*credentials.via) : 0);
}

std::size_t Weight(const KeyRange& range) {
  return kOverhead + range.begin.size() + range.end.size();
}

void ToWire(const Credentials& credentials, Chain& out) {
  for (const Credentials* hop = &credentials; hop != nullptr; hop = hop->via.get()) {
    holdfastpb::FeedCredentials& link = *out.Add();
    link.set_token(hop->token);
    link.set_user(hop->user);
    link.set_password(hop->password);
    link.set_certificate_name(hop->certificate_name);
    link.set_address(hop->address);
  }
}

std::shared_ptr<const Credentials> FromWire(const Chain& chain,
                                            std::shared_ptr<const Credentials> sender) {
  if (chain.empty() || chain.size() > kMaxChain) return nullptr;
  for (auto link = chain.rbegin(); link != chain.rend(); ++link) {
    sender = std::make_shared<const Credentials>(
        Credentials{link->token(), link->user(), link->password(), link->certificate_name(),
                    link->address(), std::move(sender)});
  }
  return sender;
}

void ToWire(const Error& error, holdfastpb::FeedError& out) {
  out.set_code(static_cast<std::uint32_t>(error.code));
  out.set_message(error.message);
  out.set_detail(error.detail);
}

Error FromWire(const holdfastpb::FeedError& error) {
  const bool known =
      error.code() > 0 && error.code() <= static_cast<std::uint32_t>(Code::kUnauthenticated);
  return {known ? static_cast<Code>(error.code()) : Code::kUnknown, error.message(),
          error.detail()};
}

void ToWire(const KeyRange& range, holdfastpb::FeedRange& out) {
  out.set_begin(range.begin);
  out.set_end(range.end);
}

KeyRange FromWire(const holdfastpb::FeedRange& range) { return {range.begin(), range.end()}; }

void ToWire(const Freshness& freshness, holdfastpb::FeedFreshness& out) {
  out.set_bounded(freshness.max_stale.has_value());
  out.set_max_stale_us(freshness.max_stale.value_or(Duration()).count());
  out.set_min_revision(Raw(freshness.min_revision));
}

Freshness FromWire(const holdfastpb::FeedFreshness& freshness) {
  Freshness out{.min_revision = Revision(freshness.min_revision())};
  if (freshness.bounded()) out.max_stale = Duration(freshness.max_stale_us());
  return out;
}

void ToWire(const wire::Header& header, etcdserverpb::ResponseHeader& out) {
  out.set_cluster_id(Raw(header.cluster));
  out.set_member_id(Raw(header.member));
  out.set_revision(Raw(header.revision));
  out.set_raft_term(Raw(header.term));
}

void AppendChange(std::string& out, std::uint32_t field, const Record& record,
                  const Record* previous) {
  wire::AppendTag(
      out, field,
      wire::FieldSize(record.encoded()) + (previous ? wire::FieldSize(previous->encoded()) : 0));
  wire::AppendBytes(out, 1, record.encoded());
  if (previous != nullptr) wire::AppendBytes(out, 2, previous->encoded());
}
}  // namespace holdfast::feed
