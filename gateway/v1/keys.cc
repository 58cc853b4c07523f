// /v1/kv and /v1/txn.
#include <algorithm>

#include "core/api/errors.h"
#include "core/api/key_range.h"
#include "core/base/logger.h"
#include "core/base/text.h"
#include "gateway/json/transcode.h"
#include "gateway/rpc/renewing_put.h"
#include "gateway/rpc/requests.h"
#include "gateway/v1/bodies/json.h"
#include "gateway/v1/call.h"

namespace holdfast::gateway {
namespace {
constexpr std::size_t kMaxTags = 16;

// An If-Match or If-None-Match header.
struct ETags {
  [[nodiscard]] bool Match(std::int64_t revision) const {
    return any || std::find(revisions.begin(), revisions.end(), revision) != revisions.end();
  }

  bool given = false;
  bool any = false;
  std::vector<std::int64_t> revisions;  // A tag that is not one of ours matches nothing.
};

struct Conditions {
  [[nodiscard]] bool given() const { return match.given || none_match.given; }
  // `mod_revision` is 0 if the key does not exist.
  [[nodiscard]] bool Hold(std::int64_t mod_revision) const {
    if (mod_revision == 0) return !match.given;
    return (!match.given || match.Match(mod_revision)) && !none_match.Match(mod_revision);
  }

  ETags match;
  ETags none_match;
};

Result<ETags> ParseETags(const RequestHead& request, Field field) {
  ETags tags;
  tags.given = request.Has(field);
  const std::vector<std::string_view> list = SplitList(request[field], ',');
  for (std::string_view tag : list) {
    tags.any |= tag == "*";
    if (field == Field::kIfNoneMatch && tag.starts_with("W/")) tag.remove_prefix(2);
    // Shells strip quotes, so a bare number is accepted too.
    if (tag.size() >= 2 && tag.starts_with('"') && tag.ends_with('"')) {
      tag = tag.substr(1, tag.size() - 2);
    } else if (tag != "*" && !tag.starts_with("W/") && !ParseInteger<std::int64_t>(tag)) {
      return Invalid(Quoted(tag) + R"( is not an ETag: give * or a revision, such as "7")");
    }
    if (const auto revision = ParseInteger<std::int64_t>(tag); revision > 0)
      tags.revisions.push_back(*revision);
  }
  if ((tags.given && list.empty()) || list.size() > kMaxTags) {
    return Invalid("If-Match and If-None-Match take * or from 1 to 16 ETags");
  }
  return tags;
}

// Parses the conditions. If they or the key are invalid, it answers the client and returns nothing.
std::optional<Conditions> ConditionsOnKey(V1Call& call) {
  const Result<ETags> match = ParseETags(call.exchange().request(), Field::kIfMatch);
  const Result<ETags> none_match = ParseETags(call.exchange().request(), Field::kIfNoneMatch);
  if (call.arguments().segment().empty()) {
    call.Refuse(
        {400,
         "the key is missing: it goes after /v1/kv/, and ?prefix stands for all keys under it"});
  } else if (!match.ok() || !none_match.ok()) {
    call.Refuse(match.ok() ? none_match.error() : match.error());
  } else {
    return Conditions{*match, *none_match};
  }
  return std::nullopt;
}

void AddRevision(V1Call& call, std::int64_t revision) {
  call.exchange().AddHeader("holdfast-revision", std::to_string(revision));
}

void AddETag(V1Call& call, std::int64_t mod_revision) {
  call.exchange().AddHeader("etag", '"' + std::to_string(mod_revision) + '"');
}

// `mod_revision` is 0 if the key does not exist.
void RefuseCondition(V1Call& call, std::int64_t mod_revision) {
  const std::string key =
      "the condition does not hold: the key " + Quoted(call.arguments().segment());
  if (mod_revision == 0) return call.Refuse({412, key + " does not exist"});
  Problem problem(412, key + " exists, with mod_revision " + std::to_string(mod_revision));
  problem.more = R"(,"mod_revision":)" + std::to_string(mod_revision);
  AddETag(call, mod_revision);
  call.Refuse(problem);
}

// Answers 404, with a hint if the key exists with or without a leading slash. That read uses the
// caller's own credentials, so the hint reveals nothing.
void RefuseMissing(V1Call& call, pb::RangeRequest request, std::int64_t revision) {
  const std::string& key = call.arguments().segment();
  const std::string similar = key.starts_with('/') ? key.substr(1) : "/" + key;
  AddAge(call.exchange(), call.service().staleness());
  AddRevision(call, revision);
  const Problem missing(404, "the key " + Quoted(key) + " does not exist");
  // The other key may be uncached or forbidden, and either costs a round trip.
  if (call.arguments().Bound().given()) return call.Refuse(missing);
  request.set_key(similar);
  request.set_count_only(true);
  request.set_serializable(true);  // That copy has just answered.
  call.service().Ask<pb::RangeResponse>(
      Method::kRange, request, [&call, missing, similar](const auto& answer) {
        Problem problem = missing;
        if (answer.ok() && answer->count() > 0) {
          problem.detail += ", but " + Quoted(similar) + " does: /v1/kv/" +
                            PercentEncoded(similar, " \"#<>?[\\]^`{|}");
          AppendBytesMember(problem.more = ",", "did_you_mean", similar);
        }
        call.Refuse(problem);
      });
}

void ReplyWithKey(V1Call& call, const mvccpb::KeyValue& kv, const Conditions& conditions) {
  if (conditions.match.given && !conditions.match.Match(kv.mod_revision())) {
    return RefuseCondition(call, kv.mod_revision());
  }
  AddETag(call, kv.mod_revision());
  const bool unchanged = conditions.none_match.Match(kv.mod_revision());
  if (!unchanged && !call.arguments().Flag("raw")) return call.Reply(KeyValueJson(kv));
  Exchange& exchange = call.exchange();
  AddAge(exchange, call.service().staleness());
  if (unchanged) return exchange.Respond(304, {}, {});
  exchange.AddHeader("content-security-policy", "default-src 'none'; sandbox");
  exchange.Respond(200,
                   IsUtf8(kv.value()) ? "text/plain; charset=utf-8" : "application/octet-stream",
                   kv.value());
}

void ListKeys(V1Call& call, pb::RangeRequest request) {
  const Arguments& arguments = call.arguments();
  if (arguments.Flag("raw"))
    return call.Refuse({400, "raw gives one value, so it cannot go with prefix or keys"});
  const std::string separator = arguments.Text("separator").value_or("");
  if (arguments.Flag("count") && (!separator.empty() || arguments.Number("limit"))) {
    return call.Refuse({400, "count lists no keys, so it cannot go with separator or limit"});
  }
  KeyRange range = KeyRange::WithPrefix(arguments.segment());
  if (const auto text = arguments.Text("cursor")) {
    const std::optional<Cursor> cursor = Cursor::Parse(*text);
    const auto next =
        cursor ? KeyAfter(cursor->after, arguments.segment(), separator) : std::nullopt;
    if (!next || (request.revision() != 0 && request.revision() != Raw(cursor->revision))) {
      return call.Refuse(
          {400, "the cursor is not one that a listing of this prefix and revision gave"});
    }
    range.begin = *next;
    request.set_revision(Raw(cursor->revision));
  } else if (const auto name = arguments.Text("start_after")) {
    const auto next = KeyAfter(*name, arguments.segment(), separator);
    if (!next) return call.Refuse({400, "no name under this prefix can follow start_after"});
    range.begin = *next;
  }
  request.set_key(range.WireKey());
  request.set_range_end(range.WireEnd());
  request.set_limit(arguments.Number("limit").value_or(0));
  request.set_keys_only(arguments.Flag("keys"));
  request.set_count_only(arguments.Flag("count"));
  SetLevel(request, arguments.segment(), separator);
  const auto list =
      std::make_shared<ListWriter>(call.json(), !request.keys_only(), request.revision());
  list->SetLevel(arguments.segment(), separator);
  const auto write = [&call, list](std::uint32_t number, std::string_view fields) {
    if (!list->OnFields(number, fields)) return false;
    if (number == pb::RangeResponse::kHeaderFieldNumber) AddRevision(call, list->revision());
    return true;
  };
  AwaitChange(call, request, [&call, request, write, list] {
    call.Stream(Method::kRange, request, write, [list] { list->Close(/*cursor=*/true); });
  });
}

// Runs `op` if the conditions hold. A transaction cannot say "or", so each ETag of If-Match gets
// a try of its own. On failure the first response is the key as it is.
void WriteIf(V1Call& call, Conditions conditions, const pb::RequestOp& op,
             const std::function<void(const Result<pb::TxnResponse>&)>& done) {
  const std::string& key = call.arguments().segment();
  std::vector<std::int64_t>& wanted = conditions.match.revisions;
  pb::TxnRequest txn;
  if (conditions.match.any) {
    wanted.clear();
    CompareModified(txn, key, 0, pb::Compare::GREATER);
  } else if (conditions.match.given) {
    CompareModified(txn, key, wanted.empty() ? -1 : wanted.back());
    if (!wanted.empty()) wanted.pop_back();
  }
  if (conditions.none_match.any) CompareModified(txn, key, 0);
  for (const std::int64_t revision : conditions.none_match.revisions)
    CompareModified(txn, key, revision, pb::Compare::NOT_EQUAL);
  *txn.add_success() = op;
  AddRange(*txn.mutable_failure(), key).set_keys_only(true);
  const auto retry = [&call, conditions, txn, done](const Result<pb::TxnResponse>& answer) {
    const bool again = answer.ok() && !answer->succeeded() && !conditions.match.revisions.empty();
    if (again) return WriteIf(call, conditions, txn.success(0), done);
    done(answer.ok() && answer->responses().empty() ? ServiceClient::Unreadable() : answer);
  };
  call.service().Ask<pb::TxnResponse>(Method::kTxn, txn, retry);
}

std::int64_t FoundRevision(const pb::TxnResponse& failed) {
  const pb::RangeResponse& range = failed.responses(0).response_range();
  return range.kvs().empty() ? 0 : range.kvs(0).mod_revision();
}

void ReplyStored(V1Call& call, std::int64_t revision, LeaseId lease) {
  std::string json = "{";
  AppendBytesMember(json, "key", call.arguments().segment());
  json += R"(,"mod_revision":)" + std::to_string(revision) + R"(,"revision":)" +
          std::to_string(revision);
  if (lease != kNoLease) json += R"(,"lease":")" + LeaseText(lease) + '"';
  AddETag(call, revision);
  call.Reply(json + "}");
}

// A lease that was granted for a put that surely failed is revoked before `refuse` runs.
void RevokeThenRefuse(V1Call& call, LeaseId lease, const std::function<void()>& refuse) {
  if (!call.arguments().Time("ttl")) return refuse();
  call.service().Revoke(Raw(lease), [refuse](const Status&) { refuse(); });
}

void Store(V1Call& call, const Conditions& conditions, LeaseId lease) {
  pb::RequestOp op;
  pb::PutRequest& put = *op.mutable_request_put();
  put.set_key(call.arguments().segment());
  put.set_value(call.TakeBody());
  put.set_lease(Raw(lease));
  const auto fail = [&call, lease](const Problem& problem) {
    const auto refuse = [&call, problem] { call.Refuse(problem); };
    problem.status >= 500 ? refuse() : RevokeThenRefuse(call, lease, refuse);
  };
  if (!conditions.given()) {
    return call.service().Ask<pb::PutResponse>(
        Method::kPut, put, [&call, lease, fail](const auto& answer) {
          answer.ok() ? ReplyStored(call, answer->header().revision(), lease)
                      : fail(answer.error());
        });
  }
  WriteIf(call, conditions, op, [&call, lease, fail](const Result<pb::TxnResponse>& answer) {
    if (!answer.ok()) return fail(answer.error());
    if (answer->succeeded()) return ReplyStored(call, answer->header().revision(), lease);
    RevokeThenRefuse(call, lease,
                     [&call, found = FoundRevision(*answer)] { RefuseCondition(call, found); });
  });
}

void StoreOrRenew(V1Call& call, const Conditions& conditions, std::int64_t ttl) {
  RenewingPut put{call.arguments().segment(), call.TakeBody(), ttl, nullptr};
  if (conditions.given()) put.condition = std::bind_front(&Conditions::Hold, conditions);
  const auto ask = [&call](Method method, std::string request, auto done) {
    call.service().Ask(method, std::move(request), std::move(done));
  };
  PutOrRenew(std::move(put), ask, [&call](const Result<RenewedKey>& key) {
    if (!key.ok()) return call.Refuse(key.error());
    if (!key->stored) return RefuseCondition(call, key->mod_revision);
    ReplyStored(call, key->mod_revision, key->lease);
  });
}

void ReplyDeleted(V1Call& call, std::int64_t deleted, std::int64_t revision) {
  if (deleted == 0 && !call.arguments().Flag("prefix")) return RefuseMissing(call, {}, revision);
  call.Reply(DeletedJson(deleted, Revision(revision)));
}
}  // namespace

void GetKeys(V1Call& call) {
  const Arguments& arguments = call.arguments();
  pb::RangeRequest request;
  request.set_revision(arguments.Number("revision").value_or(0));
  Freshness freshness = arguments.Bound();
  freshness.takes_default = true;
  call.service().set_freshness(freshness);
  request.set_serializable(arguments.Serializable());
  if (arguments.Flag("prefix") || arguments.Flag("keys") || arguments.Flag("count") ||
      arguments.Text("separator")) {
    return ListKeys(call, std::move(request));
  }
  if (arguments.Number("limit") || arguments.Text("cursor") || arguments.Text("start_after")) {
    return call.Refuse({400, "limit, cursor and start_after are for listings: add prefix"});
  }
  const std::optional<Conditions> conditions = ConditionsOnKey(call);
  if (!conditions) return;
  request.set_key(arguments.segment());
  const auto reply = [&call, request, conditions = *conditions](const pb::RangeResponse& found) {
    const std::int64_t revision =
        request.revision() != 0 ? request.revision() : found.header().revision();
    if (found.kvs().empty()) return RefuseMissing(call, request, revision);
    AddRevision(call, revision);
    ReplyWithKey(call, found.kvs(0), conditions);
  };
  if (!arguments.Number("after") && !arguments.Time("wait"))
    return call.Ask<pb::RangeResponse>(Method::kRange, request, reply);
  AwaitChange(call, request, [&call, request, reply] {
    call.Ask<pb::RangeResponse>(Method::kRange, request, reply);
  });
}

void PutKey(V1Call& call) {
  const std::optional<Conditions> conditions = ConditionsOnKey(call);
  if (!conditions) return;
  const std::optional<std::int64_t> ttl = call.arguments().Seconds("ttl");
  if (call.arguments().Flag("renew")) {
    return ttl ? StoreOrRenew(call, *conditions, *ttl) : call.Refuse({400, "renew needs a ttl"});
  }
  if (!ttl) return Store(call, *conditions, call.arguments().Lease());
  pb::LeaseGrantRequest grant;
  grant.set_ttl(*ttl);
  const auto store = [&call, conditions = *conditions](const auto& lease) {
    if (lease.ok()) return Store(call, conditions, LeaseId{lease->id()});
    Problem problem(lease.error());
    if (lease.error() == errors::kOverQuota) {
      problem.detail += "; each PUT with ttl takes a new lease, unless you add &renew";
    }
    call.Refuse(problem);
  };
  call.service().Ask<pb::LeaseGrantResponse>(Method::kLeaseGrant, grant, store);
}

void DeleteKeys(V1Call& call) {
  const Arguments& arguments = call.arguments();
  const bool prefix = arguments.Flag("prefix");
  const bool everything = prefix && arguments.segment().empty();
  if (arguments.Flag("all") != everything) {
    return call.Refuse({400, everything
                                 ? "this would delete every key; add &all if you mean it"
                                 : "all goes only with an empty prefix, as in /v1/kv/?prefix&all"});
  }
  pb::RequestOp op;
  pb::DeleteRangeRequest& request = *op.mutable_request_delete_range();
  request.set_key(arguments.segment());
  if (prefix) {
    const RequestHead& http = call.exchange().request();
    if (http.Has(Field::kIfMatch) || http.Has(Field::kIfNoneMatch)) {
      return call.Refuse(
          {400, "If-Match and If-None-Match are for one key; for a prefix use /v1/txn"});
    }
    const KeyRange range = KeyRange::WithPrefix(arguments.segment());
    request.set_key(range.WireKey());
    request.set_range_end(range.WireEnd());
  }
  const std::optional<Conditions> conditions = prefix ? Conditions() : ConditionsOnKey(call);
  if (!conditions) return;
  if (!conditions->given()) {
    return call.Ask<pb::DeleteRangeResponse>(
        Method::kDeleteRange, request, [&call](const auto& answer) {
          ReplyDeleted(call, answer.deleted(), answer.header().revision());
        });
  }
  WriteIf(call, *conditions, op, [&call](const Result<pb::TxnResponse>& answer) {
    if (!answer.ok()) return call.Refuse(answer.error());
    if (!answer->succeeded()) return RefuseCondition(call, FoundRevision(*answer));
    ReplyDeleted(call, answer->responses(0).response_delete_range().deleted(),
                 answer->header().revision());
  });
}

void RunTxn(V1Call& call) {
  const std::string body = call.TakeBody();
  if (Trimmed(body).empty())
    return call.Refuse({400, R"(the body is empty; it should be {"if": [...], "then": [...]})"});
  const auto txn = std::make_shared<const Result<pb::TxnRequest>>(ParseTxn(body));
  if (!txn->ok()) return call.Refuse(txn->error());
  const auto writer = std::make_shared<TxnWriter>(call.json(), **txn);
  call.Stream(Method::kTxn, **txn, writer, [txn, writer] { writer->Leave(); });
}
}  // namespace holdfast::gateway
