#include "core/feed/protocol.h"

#include "core/api/errors.h"

namespace holdfast::feed {
namespace {
// Roughly the memory that either end spends on keeping track of one.
constexpr std::size_t kOverhead = 256;

// Calls `visit(number, bytes, varint)` for each field until it returns false. Returns whether it
// saw the whole of a well-formed message.
template <typename Visit>
bool ForEachField(std::string_view message, const Visit& visit) {
  ByteReader reader(message);
  while (!reader.empty()) {
    const std::uint64_t tag = reader.Varint();
    std::string_view bytes;
    std::uint64_t number = 0;
    switch (tag & 7) {
      case 0:
        number = reader.Varint();
        break;
      case 1:
        reader.Take(8);
        break;
      case 2:
        bytes = reader.Sized();
        break;
      case 5:
        reader.Take(4);
        break;
      default:
        return false;
    }
    if (!reader.ok() || !visit(tag >> 3, bytes, number)) return false;
  }
  return true;
}

// What it cannot make out counts as a write.
bool TxnOnlyReads(std::string_view txn, int depth) {
  const auto operation_reads = [depth](std::uint64_t kind, std::string_view body, std::uint64_t) {
    return kind == 1 || (kind == 4 && depth > 0 && TxnOnlyReads(body, depth - 1));
  };
  return ForEachField(txn, [&](std::uint64_t field, std::string_view bytes, std::uint64_t) {
    return field == 1 || ((field == 2 || field == 3) && ForEachField(bytes, operation_reads));
  });
}

bool AlarmOnlyReads(std::string_view alarm) {
  return ForEachField(alarm, [](std::uint64_t field, std::string_view, std::uint64_t action) {
    return field != 1 || action == 0;
  });
}

std::size_t FieldSize(const Record& record) {
  return 1 + VarintSize(record.encoded().size()) + record.encoded().size();
}
}  // namespace

std::size_t Weight(const Credentials& credentials) {
  return kOverhead + credentials.token.size() + credentials.user.size() +
         credentials.password.size() + credentials.certificate_name.size() +
         credentials.address.size() + (credentials.via ? Weight(*credentials.via) : 0);
}

std::size_t Weight(const KeyRange& range) {
  return kOverhead + range.begin.size() + range.end.size();
}

bool MayRead(const Identity* identity, const KeyRange& range) {
  if (identity == nullptr) return false;
  if (identity->jailed && !KeyRange::WithPrefix(identity->jail()).Covers(range)) return false;
  return identity->root || identity->readable.Covers(range);
}

Status CheckRead(const Identity& identity, const KeyRange& range) {
  if (MayRead(&identity, range)) return {};
  HOLDFAST_TRY(identity.Check(Right::kRead, range));
  return errors::kPermissionDenied.Because("the keys are outside the caller's jail");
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

void ToWire(const wire::Header& header, etcdserverpb::ResponseHeader& out) {
  out.set_cluster_id(Raw(header.cluster));
  out.set_member_id(Raw(header.member));
  out.set_revision(Raw(header.revision));
  out.set_raft_term(Raw(header.term));
}

void AppendChange(std::string& out, std::uint32_t field, const Record& record,
                  const Record* previous) {
  wire::AppendTag(out, field, FieldSize(record) + (previous ? FieldSize(*previous) : 0));
  wire::AppendBytes(out, 1, record.encoded());
  if (previous != nullptr) wire::AppendBytes(out, 2, previous->encoded());
}

std::string_view FindField(std::string_view message, std::uint32_t field) {
  std::string_view found;
  ForEachField(message, [&](std::uint64_t number, std::string_view bytes, std::uint64_t) {
    if (number == field) found = bytes;
    return number != field;
  });
  return found;
}

wire::Header HeaderOf(std::string_view answer) {
  wire::Header header;
  ForEachField(FindField(answer, 1), [&](std::uint64_t field, std::string_view, std::uint64_t n) {
    if (field == 1) header.cluster = ClusterId{n};
    if (field == 2) header.member = MemberId{n};
    if (field == 3) header.revision = Revision(static_cast<std::int64_t>(n));
    if (field == 4) header.term = Term(n);
    return true;
  });
  return header;
}

Repeat RepeatOf(Method method, std::string_view request) {
  using enum Method;
  switch (method) {
    case kTxn:
      return TxnOnlyReads(request, /*depth=*/16) ? Repeat::kHarmless : Repeat::kWithStamp;
    case kAlarm:
      return AlarmOnlyReads(request) ? Repeat::kHarmless : Repeat::kWithStamp;
    case kRange:
    case kRangeStream:
    case kLeaseKeepAlive:
    case kLeaseTimeToLive:
    case kLeaseLeases:
    case kMemberList:
    case kStatus:
    case kDefragment:
    case kHash:
    case kHashKV:
    case kSnapshot:
    case kAuthStatus:
    case kAuthenticate:
    case kUserGet:
    case kUserList:
    case kRoleGet:
    case kRoleList:
    case kLeader:
    case kHealth:
    case kDescribe:
    case kEvents:
    case kMetrics:
    case kOpenSession:
    case kFetch:
    case kTenantGet:
    case kTenantList:
    case kTokenList:
    case kProxyGrants:
    case kExplain:
      return Repeat::kHarmless;
    case kMemberAdd:
    case kMemberRemove:
    case kMemberUpdate:
    case kMemberPromote:
    case kMoveLeader:
      return Repeat::kNever;
    default:
      return Repeat::kWithStamp;
  }
}
}  // namespace holdfast::feed
