// Well-formed messages, and other people's parsers as judges of ours.
#include <google/protobuf/message.h>
#include <google/protobuf/text_format.h>

#include <boost/json/parse.hpp>
#include <memory>

#include "tests/fuzz/target.h"

namespace holdfast::fuzz {
namespace {
namespace proto = google::protobuf;

std::unique_ptr<proto::Message> Make(const proto::Descriptor& type) {
  return std::unique_ptr<proto::Message>(
      proto::MessageFactory::generated_factory()->GetPrototype(&type)->New());
}
}  // namespace

std::string Encode(Method method, const std::string& text) {
  const auto message = Make(*InfoOf(method).request());
  HOLDFAST_CHECK(proto::TextFormat::ParseFromString(text, message.get()));
  return message->SerializeAsString();
}

bool Parses(const proto::Descriptor& type, std::string_view wire) {
  return Make(type)->ParseFromString(std::string(wire));
}

bool IsJson(std::string_view text) {
  boost::json::parse_options options;
  options.max_depth = 1000;
  boost::system::error_code error;
  boost::json::parse(text, error, {}, options);
  return !error;
}

const std::vector<Sample>& Samples() {
  using enum Method;
  static const std::vector<Sample> samples = [] {
    std::vector<Sample> all;
    const auto add = [&](Method method, const std::string& text) {
      all.push_back({method, Encode(method, text)});
    };
    add(kLeaseGrant, "ID: 7 TTL: 10");
    add(kPut, "key: 'a/1' value: 'one' lease: 7");
    add(kPut, R"(key: 'a/2' value: '\xff\x00' prev_kv: true)");
    add(kWatch, "create_request { key: 'a/' range_end: 'a0' start_revision: 1 prev_kv: true }");
    add(kRange, "key: 'a/' range_end: 'a0' limit: 1 sort_order: DESCEND sort_target: MOD");
    add(kRangeStream, "key: 'a' range_end: 'b' revision: 2 keys_only: true min_mod_revision: 1");
    add(kTxn, R"(compare { key: 'a/1' target: VALUE value: 'one' }
                 success { request_put { key: 'a/1' ignore_value: true } }
                 success { request_txn { failure { request_range { key: 'a/2' } } } }
                 failure { request_delete_range { key: 'a/' range_end: 'a0' } })");
    add(kLeaseKeepAlive, "ID: 7");
    add(kLeaseTimeToLive, "ID: 7 keys: true");
    add(kFetch, "range { begin: 'a' end: 'b' } from: 1 until: 9 previous: true");
    add(kRelay, R"(chain {} method: '/etcdserverpb.KV/Range' body: '\x0a\x01a')");
    add(kDeleteRange, "key: 'a/2' prev_kv: true");
    add(kCompact, "revision: 3 physical: true");
    add(kHashKV, "revision: 4");
    add(kAlarm, "action: DEACTIVATE alarm: NOSPACE memberID: 1");
    add(kOpenSession, "");
    add(kLeaseRevoke, "ID: 7");
    add(kHostRevoke, "name: 'web'");
    add(kRoleAdd, "name: 'r'");
    add(kRoleGrantPermission, "name: 'r' perm { permType: READWRITE key: 'a' range_end: 'b' }");
    add(kUserAdd, "name: 'u' options { no_password: true }");
    add(kUserGrantRole, "user: 'u' role: 'r'");
    add(kAuthInit, "");
    add(kTenantAdd, "name: 't' prefix: 't/'");
    add(kTenantApply,
        "tenants { name: 't' prefix: 't/' write_prefixes: 'w/' roles: 'r' "
        "grants { permission: 'read' key: 'a' prefix: true } } prune: true");
    add(kTokenIssue, "user: 't' label: 'l' read_only: true rotate: true");
    add(kTokenCreate, "user: 'u'");
    add(kTenantRemove, "name: 't' purge: true");
    return all;
  }();
  return samples;
}
}  // namespace holdfast::fuzz
