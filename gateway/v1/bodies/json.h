#pragma once
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/api/etcd/kv.pb.h"
#include "core/base/ids.h"
#include "core/base/result.h"
#include "gateway/common/field_scanner.h"

namespace etcdserverpb {
class AlarmResponse;
}  // namespace etcdserverpb
namespace holdfastpb {
class DescribeResponse;
}  // namespace holdfastpb

// The JSON of /v1, which the command line uses too. Each result is one object with no line break.
// Keys and values are text, or under NAME_base64 if they are not UTF-8.
namespace holdfast::gateway {
// Formats a lease id in hex, as etcdctl does.
std::string LeaseText(LeaseId lease);
// Returns nothing for bad text, and for 0, which means no lease.
std::optional<LeaseId> ParseLease(std::string_view text);

std::string KeyValueJson(const mvccpb::KeyValue& kv);
// With a separator, it lists one level under the prefix.
std::string ListJson(const etcdserverpb::RangeResponse& range, bool with_values = true,
                     std::string prefix = {}, std::string separator = {});
// Where the listing of `prefix` goes on after `key`, and after its folder if it is in one. Returns
// nothing if no key can follow.
std::optional<std::string> KeyAfter(std::string_view key, std::string_view prefix,
                                    std::string_view separator);
std::string DeletedJson(std::int64_t deleted, Revision revision);
std::string EventJson(const mvccpb::Event& event);
// Appends the same without its closing brace.
void AppendOpenEvent(std::string& out, const mvccpb::Event& event);
std::string StatusJson(const holdfastpb::DescribeResponse& status);
std::string AlarmsJson(const etcdserverpb::AlarmResponse& response);
// Formats any other message, such as a holdfastpb.Tenant.
std::string MessageJson(const google::protobuf::Message& message);

// Reads {"if": [...], "then": [...], "else": [...]}. The error says where the mistake is.
Result<etcdserverpb::TxnRequest> ParseTxn(std::string_view json);
std::string TxnJson(const etcdserverpb::TxnRequest& request,
                    const etcdserverpb::TxnResponse& response);

// Appends ListJson to `out` as it is given the fields of a RangeResponse.
class ListWriter final : public FieldVisitor {
 public:
  // `revision`, unless it is 0, is shown in place of the header's.
  ListWriter(std::string& out, bool with_values, std::int64_t revision = 0);

  // Lists one level under `prefix`, whether or not the server has left out the rest of each folder.
  void SetLevel(std::string prefix, std::string separator);

  bool OnFields(std::uint32_t number, std::string_view fields) override;
  // With `cursor`, an answer that has more keys says where they begin.
  void Close(bool cursor);

  [[nodiscard]] std::int64_t revision() const { return revision_; }

 private:
  std::string& out_;
  bool with_values_;
  std::int64_t revision_;
  etcdserverpb::RangeResponse rest_;  // All but the keys.
  mvccpb::KeyValue last_;
  bool listed_ = false;  // Whether there has been a key.
  std::string prefix_;
  std::string separator_;
  std::string folder_;  // That of the last key, if it is in one.
};

// Does the same for TxnJson and a TxnResponse.
class TxnWriter final : public FieldVisitor {
 public:
  // `request` must outlive it.
  TxnWriter(std::string& out, const etcdserverpb::TxnRequest& request);

  [[nodiscard]] bool Enters(std::uint32_t number, std::size_t size) const override;
  bool Enter(std::uint32_t number) override;
  // Also closes the outermost object, after the message's end.
  void Leave() override;
  bool OnFields(std::uint32_t number, std::string_view fields) override;

 private:
  // A transaction whose results are being written.
  struct Level {
    const etcdserverpb::TxnRequest* request;
    bool succeeded = false;
    int results = 0;
    const etcdserverpb::RequestOp* op = nullptr;  // Set inside one of its results.
  };

  void OpenResults(const Level& level);

  std::string& out_;
  std::int64_t revision_ = 0;
  std::vector<Level> levels_;
  std::optional<ListWriter> list_;  // Set inside a range's result.
};

// A position in a listing at one revision. Its text is safe in a URL.
struct Cursor {
  static std::optional<Cursor> Parse(std::string_view text);
  [[nodiscard]] std::string ToString() const;

  Revision revision;
  std::string after;  // The last key that was listed.
};
}  // namespace holdfast::gateway
