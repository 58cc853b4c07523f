// GET under /v2/keys: a file, or a directory's listing, which is read in pages at one revision and
// sent meanwhile.
#include <optional>

#include "gateway/http/problem.h"
#include "gateway/http/response_body.h"
#include "gateway/rpc/requests.h"
#include "gateway/v2/api.h"
#include "gateway/v2/listing.h"
#include "gateway/v2/path_reader.h"
#include "gateway/v2/replies.h"

namespace holdfast::gateway::v2 {
namespace {
constexpr std::int64_t kPageKeys = 1024;

class ReadResponder final : public Responder {
 public:
  ReadResponder(const Backend& backend, Exchange& exchange, KeysQuery query)
      : exchange_(exchange),
        query_(std::move(query)),
        call_(backend, CallerOf(exchange),
              {[this] { return exchange_.HasRoom(); },
               [this](std::size_t bytes) {
                 return exchange_.Hold(bytes + (listing_ ? listing_->held_bytes() : 0));
               }}),
        reader_(call_, query_, [this](const Result<PathState>& state) { OnRead(state); }) {
    reader_.Start();
  }

  void OnRoom() override { call_.NotifyRoom(); }

 private:
  void OnRead(const Result<PathState>& state) {
    if (!state.ok()) return Fail(state.error());
    header_ = state->header;
    AddAge(exchange_, call_.staleness());
    const Node* node = state->node();
    if (node == nullptr) return Fail(state->NotFoundFailure());
    body_.text() = R"({"action":"get","node":)";
    listing_.emplace(*node, query_.recursive, body_.text());
    if (!node->dir) return ReadPage(*listing_);
    page_ = state->contents;
    OnPageEnd(*listing_);
  }

  // Takes the keys of `page_` but for the last `kept`. Returns false if the listing has filled up,
  // and the page must be left.
  bool AddKeys(Listing& listing, int kept) {
    int added = 0;
    for (; added < page_.kvs_size() - kept && !listing.full(); ++added) {
      if (const std::optional<Node> node = NodeAt(page_.kvs(), added)) listing.Add(*node);
    }
    if (added < page_.kvs_size()) listing.AddedBefore(page_.kvs(added).key());
    page_.mutable_kvs()->DeleteSubrange(0, added);
    return page_.kvs_size() <= kept;
  }

  void OnPageEnd(Listing& listing) {
    // The last key is left to the next page, as its metadata key may follow it.
    const bool more = page_.more() && !page_.kvs().empty();
    if (AddKeys(listing, more ? 1 : 0) && !more) listing.AddedAll();
    ReadPage(listing);
  }

  void ReadPage(Listing& listing) {
    call_.Cancel();
    page_ = {};
    const Listing::Span* span = listing.NextSpan();
    if (span == nullptr) {
      if (!body_.begun()) AddIndexes(exchange_, header_);
      body_.text() += "}\n";
      return body_.End();
    }
    Flush();
    pb::RangeRequest request = ForKeys(span->begin, span->end);
    request.set_revision(header_.revision());
    request.set_limit(kPageKeys);
    request.set_serializable(!query_.quorum);
    const auto on_fields = [this, &listing](std::uint32_t, std::string_view fields) {
      if (!page_.MergeFromString(std::string(fields))) return false;
      AddKeys(listing, 1) ? Flush() : ReadPage(listing);
      return true;
    };
    call_.Read(Method::kRange, request.SerializeAsString(), on_fields,
               [this, &listing](const Status& status) {
                 status.ok() ? OnPageEnd(listing) : Fail(status.error());
               });
  }

  void Flush() {
    if (!body_.begun() && body_.full()) AddIndexes(exchange_, header_);
    body_.Flush();
  }

  void Fail(const Failure& failure) {
    call_.Cancel();
    page_ = {};
    body_.begun() ? body_.EndWithError(FailureJson(failure, header_))
                  : RespondWithFailure(exchange_, failure, header_);
  }

  Exchange& exchange_;
  const KeysQuery query_;
  ResponseBody body_{exchange_, kJson};
  std::optional<Listing> listing_;
  ServiceClient call_;
  PathReader reader_;
  pb::ResponseHeader header_;
  pb::RangeResponse page_;  // With the keys that are not in the listing yet.
};
}  // namespace

std::unique_ptr<Responder> ServeRead(const Backend& backend, Exchange& exchange, KeysQuery query) {
  return std::make_unique<ReadResponder>(backend, exchange, std::move(query));
}
}  // namespace holdfast::gateway::v2
