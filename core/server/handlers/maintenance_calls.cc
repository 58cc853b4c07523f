#include <fmt/core.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>

#include "core/api/errors.h"
#include "core/api/etcd/maintenance.pb.h"
#include "core/api/parse.h"
#include "core/base/checksum.h"
#include "core/base/version.h"
#include "core/server/handlers/calls.h"
#include "core/state/mvcc/mvcc_iterator.h"

namespace holdfast {
namespace {
namespace pb = etcdserverpb;

// etcd's hashes have 32 bits. Zero would be left out of JSON.
std::uint32_t FoldTo32Bits(std::uint64_t hash) {
  return std::max<std::uint32_t>(static_cast<std::uint32_t>(hash ^ (hash >> 32)), 1);
}

class HashCall : public IncrementalCall {
 public:
  HashCall(const LocalMember& member, Revision revision)
      : member_(member),
        walk_(member.store.keys, revision),
        revision_(member.store.keys->revision()),
        compacted_(member.store.keys->compacted()) {}

  void Step(Call& call) override {
    const auto add = [this](const Record& record) { hash_ = Checksum(record.encoded(), hash_); };
    if (walk_.Step(kSliceBytes, add) || member_.RedirectIfUnable(call)) return;
    pb::HashKVResponse response;
    response.set_hash(FoldTo32Bits(hash_));
    response.set_compact_revision(compacted_ == Revision() ? -1 : Raw(compacted_));
    member_.Reply(call, revision_, response.SerializeAsString());
  }

 private:
  const LocalMember& member_;
  MvccIterator walk_;
  Revision revision_;
  Revision compacted_;
  std::uint64_t hash_ = 0;
};

// etcdctl wants a multiple of 512 bytes, and then their SHA-256.
class SnapshotCall : public IncrementalCall {
 public:
  explicit SnapshotCall(LocalMember& member)
      : member_(member),
        backup_(member.consensus.Backup()),
        expected_(static_cast<std::uint64_t>(member.store.bytes())) {
    HOLDFAST_CHECK(sum_ != nullptr && EVP_DigestInit_ex(sum_.get(), EVP_sha256(), nullptr) == 1);
  }

  void Step(Call& call) override {
    std::string bytes;
    // Half a slice, as SHA-256 takes about as long again as the reading.
    const bool more = backup_->Next(kSliceBytes / 2, bytes);
    if (member_.RedirectIfUnable(call)) return;
    if (!more) bytes.assign(kPage - sent_ % kPage, '\0');
    HOLDFAST_CHECK(EVP_DigestUpdate(sum_.get(), bytes.data(), bytes.size()) == 1);
    for (std::size_t at = 0; at < bytes.size(); at += kBlobBytes) {
      const std::string_view blob = std::string_view(bytes).substr(at, kBlobBytes);
      sent_ += blob.size();
      // The size is not known in advance, so this is an estimate that never rises.
      Send(call, blob, more ? std::max(expected_, sent_ + 1) - sent_ : 0);
    }
    if (more) return;
    std::array<unsigned char, EVP_MAX_MD_SIZE> sum{};
    unsigned size = 0;
    HOLDFAST_CHECK(EVP_DigestFinal_ex(sum_.get(), sum.data(), &size) == 1);
    Send(call, {reinterpret_cast<const char*>(sum.data()), size}, 0);
    call.Finish({});
  }

 private:
  static constexpr std::size_t kPage = 512;
  static constexpr std::size_t kBlobBytes = 32 << 10;

  static void Send(Call& call, std::string_view blob, std::uint64_t remaining) {
    std::string message;
    wire::AppendNumber(message, pb::SnapshotResponse::kRemainingBytesFieldNumber, remaining);
    wire::AppendBytes(message, pb::SnapshotResponse::kBlobFieldNumber, blob);
    call.Send(message);
  }

  const LocalMember& member_;
  std::unique_ptr<StateReader> backup_;
  std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> sum_{EVP_MD_CTX_new(), &EVP_MD_CTX_free};
  std::uint64_t expected_;
  std::uint64_t sent_ = 0;
};

void AnswerStatus(const LocalMember& member, Call& call, bool brief) {
  const MemberStatus& member_status = member.consensus.status();
  pb::StatusResponse response;
  response.set_version(std::string(kEtcdVersion));
  if (!brief) {
    response.set_dbsize(member.store.bytes());
    response.set_dbsizeinuse(member.store.bytes());
    response.set_dbsizequota(std::max<std::int64_t>(member.options.quota_bytes, 0));
  }
  response.set_leader(Raw(member_status.leader));
  response.set_raftindex(Raw(member_status.committed));
  response.set_raftterm(Raw(member_status.term));
  response.set_raftappliedindex(Raw(member_status.applied));
  response.set_islearner(member.IsLearnerTo(call.info()));
  if (member_status.leader == kNoMember)
    response.add_errors(std::string(errors::kNoLeader.message));
  if (!MayAnswer(member.state(), Method::kRange)) response.add_errors(member.problem());
  for (const auto& [alarm, member] : member.store.alarms) {
    response.add_errors(fmt::format("memberID:{} alarm:{} ", Raw(member), AlarmName(alarm)));
  }
  if (member.store.importing) response.add_errors(std::string(errors::kImporting.message));
  member.Reply(call, response.SerializeAsString());
}

void AnswerAlarms(const LocalMember& member, Call& call, pb::AlarmType only) {
  pb::AlarmResponse response;
  for (const auto& [alarm, raiser] : member.store.alarms) {
    const auto type = static_cast<pb::AlarmType>(alarm);
    if (only != pb::NONE && only != type) continue;
    pb::AlarmMember& listed = *response.add_alarms();
    listed.set_memberid(Raw(raiser));
    listed.set_alarm(type);
  }
  member.Reply(call, response.SerializeAsString());
}
}  // namespace

void ServeAlarm(HandlerContext& context, Request request) {
  pb::AlarmRequest ask;
  HOLDFAST_TRY_OR_FINISH(request.call, ParseMessage(request.bytes(), ask));
  if (ask.action() != pb::AlarmRequest::GET) return context.writes.Propose(std::move(request));
  context.authorizer.AfterReadIndex(std::move(request),
                                    [&context, only = ask.alarm()](const Request& ready) {
                                      AnswerAlarms(context.member, *ready.call, only);
                                    });
}

void ServeAlarmList(LocalMember& member, const CallPtr& call) {
  pb::AlarmRequest ask;
  HOLDFAST_TRY_OR_FINISH(call, ParseMessage(call->request(), ask));
  member.ReadIndex([&member, call, only = ask.alarm()](const Status& confirmed) {
    HOLDFAST_TRY_OR_FINISH(call, confirmed);
    if (!member.RedirectIfUnable(*call)) AnswerAlarms(member, *call, only);
  });
}

void ServeStatus(const LocalMember& member, Authenticator& authenticator, const CallPtr& call) {
  // Without a store that says whether auth is on, nobody can be told the sizes.
  if (!MayAnswer(member.state(), Method::kDescribe)) return AnswerStatus(member, *call, true);
  authenticator.IdentifyIfAny(
      call, [&member, call](bool known) { AnswerStatus(member, *call, /*brief=*/!known); });
}

// There is no file to shrink. etcd's answer has no header.
void ServeDefragment(HandlerContext& context, Request request) {
  context.incremental.Add(std::move(request), AwaitGarbageCollection(context.member.store, {}));
}

void ServeHash(HandlerContext& context, Request request) {
  if (context.member.keys().deleting()) return context.deletions.Hold(std::move(request));
  pb::HashResponse response;
  response.set_hash(FoldTo32Bits(context.member.store.digest()));
  context.member.Reply(*request.call, response.SerializeAsString());
}

void ServeHashKv(HandlerContext& context, Request request) {
  if (context.member.keys().deleting()) return context.deletions.Hold(std::move(request));
  pb::HashKVRequest ask;
  HOLDFAST_TRY_OR_FINISH(request.call, ParseMessage(request.bytes(), ask));
  const MvccStore& keys = *context.member.store.keys;
  const Revision revision = ask.revision() > 0 ? Revision(ask.revision()) : keys.revision();
  HOLDFAST_TRY_OR_FINISH(request.call, keys.CheckReadable({}, revision));
  context.incremental.Add(std::move(request), std::make_unique<HashCall>(context.member, revision));
}

void ServeSnapshot(HandlerContext& context, Request request) {
  if (context.member.keys().deleting()) return context.deletions.Hold(std::move(request));
  context.incremental.Add(std::move(request), std::make_unique<SnapshotCall>(context.member));
}

void ServeDowngrade(const Request& request) {
  pb::DowngradeRequest ask;
  HOLDFAST_TRY_OR_FINISH(request.call, ParseMessage(request.bytes(), ask));
  if (ask.action() == pb::DowngradeRequest::CANCEL) {
    return request.call->Finish(errors::kNoDowngradeJob);
  }
  request.call->Finish(
      errors::kInvalidDowngradeTarget.Because("Holdfast cannot become a release of etcd"));
}
}  // namespace holdfast
