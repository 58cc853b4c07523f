// GET under /v2/keys: a file, or a directory's listing, which is read in pages at one revision.
#include <map>
#include <vector>

#include "gateway/http/problem.h"
#include "gateway/http/response_body.h"
#include "gateway/rpc/requests.h"
#include "gateway/v2/api.h"
#include "gateway/v2/path.h"
#include "gateway/v2/path_reader.h"
#include "gateway/v2/replies.h"

namespace holdfast::gateway::v2 {
namespace {
constexpr std::int64_t kPageKeys = 1024;
constexpr std::size_t kMaxListingBytes = std::size_t{64} << 20;

// The nodes that are shown, in v2's order. It is not that of their keys: "/a/" follows "/a-b".
// So a listing is gathered before any of it is written.
class Listing {
 public:
  Listing(const Node& top, bool recursive) : top_(top.path), recursive_(recursive) {
    AppendNodeMembers(root_.members, top, now_);
  }

  void Add(const Node& node) {
    if (!IsBelow(node.path, top_)) return;
    Entry* entry = &root_;
    for (std::size_t start = MarkerOf(top_).size(); node.path[start] != '_';) {
      const std::size_t end = std::min(node.path.find('/', start), node.path.size());
      const bool last = end == node.path.size();
      std::unique_ptr<Entry>& child =
          entry->children[{node.path.substr(start, end - start), !last || node.dir}];
      if (!child) child = std::make_unique<Entry>();
      entry = child.get();
      if (last) return Describe(*entry, node);
      if (entry->members.empty()) {
        Describe(*entry, Node::Implied(node.path.substr(0, end), node.create_revision));
      }
      if (!recursive_) return;
      start = end + 1;
    }
  }

  // Returns the key at which the next page starts, if this page ends with `key`.
  [[nodiscard]] std::string After(const std::string& key) const {
    const std::size_t slash = key.find('/', MarkerOf(top_).size());
    if (!recursive_ && slash != std::string::npos && slash + 1 < key.size()) {
      return key.substr(0, slash) + static_cast<char>('/' + 1);
    }
    // The key is read again, as its metadata key may follow it.
    return key;
  }

  // One Add takes it past the limit by at most a value and the directories above it.
  [[nodiscard]] bool too_large() const { return bytes_ > kMaxListingBytes; }

  [[nodiscard]] std::size_t bytes() const { return bytes_; }

  // Appends the next slice of the top node's JSON, and frees what it has written. Returns whether
  // that was the last.
  bool WriteSlice(std::string& out) {
    constexpr std::size_t kSliceBytes = std::size_t{32} * 1024;
    if (open_.empty()) Open(root_, out);
    for (const std::size_t full = out.size() + kSliceBytes; out.size() < full;) {
      Entry& entry = *open_.back();
      if (!entry.children.empty()) {
        out += std::exchange(entry.listed, true) ? "," : R"(,"nodes":[)";
        Open(*entry.children.begin()->second, out);
        continue;
      }
      out += entry.listed ? "]}" : "}";
      open_.pop_back();
      if (open_.empty()) return true;
      bytes_ -= entry.members.size();
      open_.back()->children.erase(open_.back()->children.begin());
    }
    return false;
  }

 private:
  struct Entry {
    std::string members;
    std::map<std::pair<std::string, bool>, std::unique_ptr<Entry>> children;  // By name and kind.
    bool listed = false;  // Whether a child has been written.
  };

  void Describe(Entry& entry, const Node& node) {
    bytes_ -= entry.members.size();
    entry.members.clear();
    AppendNodeMembers(entry.members, node, now_);
    bytes_ += entry.members.size();
  }

  void Open(Entry& entry, std::string& out) {
    out.append("{").append(entry.members);
    open_.push_back(&entry);
  }

  std::string top_;
  bool recursive_;
  WallTime now_ = WallNow();
  Entry root_;
  std::vector<Entry*> open_;  // Those whose JSON has begun and not ended.
  std::size_t bytes_ = 0;
};

// Freeing a large listing at once would hold up the loop.
void FreeInSlices(Loop& loop, std::shared_ptr<Listing> listing) {
  std::string unused;
  if (!listing || listing->WriteSlice(unused)) return;
  loop.Postpone([&loop, rest = std::move(listing)] { FreeInSlices(loop, rest); });
}

class ReadResponder final : public Responder {
 public:
  ReadResponder(const Backend& backend, Exchange& exchange, KeysQuery query)
      : loop_(backend.loop),
        exchange_(exchange),
        query_(std::move(query)),
        call_(backend, CallerOf(exchange)),
        reader_(call_, query_, [this](const Result<PathState>& state) { OnRead(state); }) {
    reader_.Start();
  }
  ~ReadResponder() override { FreeInSlices(loop_, std::move(listing_)); }

  void OnRoom() override {
    if (std::exchange(wants_room_, false)) WriteSlice();
  }

 private:
  void OnRead(const Result<PathState>& state) {
    if (!state.ok()) return Fail(state.error());
    header_ = state->header;
    AddAge(exchange_, call_.staleness());
    const Node* node = state->node();
    if (node == nullptr) return Fail(state->NotFoundFailure());
    listing_ = std::make_shared<Listing>(*node, query_.recursive);
    if (!node->dir) return Answer();
    page_ = state->contents;
    OnPageEnd();
  }

  // Takes the keys of `page_` but for the last `kept`. Returns false if the listing is refused.
  bool AddKeys(int kept) {
    const int count = std::max(page_.kvs_size() - kept, 0);
    for (int i = 0; i < count; ++i) {
      if (const std::optional<Node> node = NodeAt(page_.kvs(), i)) listing_->Add(*node);
      if (listing_->too_large()) {
        Fail({kInvalidField, "a listing may have 64 MiB; list the directory in parts"});
        return false;
      }
    }
    page_.mutable_kvs()->DeleteSubrange(0, count);
    return true;
  }

  void OnPageEnd() {
    const bool more = page_.more() && !page_.kvs().empty();
    const std::string next = more ? listing_->After(page_.kvs().rbegin()->key()) : "";
    if (!AddKeys(0)) return;
    page_ = {};
    if (!more) return Answer();
    pb::RangeRequest request = ForKeys(next, DirectoryEnd(query_.path));
    request.set_revision(header_.revision());
    request.set_limit(kPageKeys);
    request.set_serializable(!query_.quorum);
    const auto on_fields = [this](std::uint32_t, std::string_view fields) {
      if (!page_.MergeFromString(std::string(fields))) return false;
      AddKeys(1);  // The last key's metadata may follow.
      return true;
    };
    call_.Read(Method::kRange, request.SerializeAsString(), on_fields,
               [this](const Status& status) { status.ok() ? OnPageEnd() : Fail(status.error()); });
  }

  void Answer() {
    AddIndexes(exchange_, header_);
    body_.text() = R"({"action":"get","node":)";
    WriteSlice();
  }

  void WriteSlice() {
    if (listing_->WriteSlice(body_.text())) {
      listing_.reset();
      body_.text() += "}\n";
      return body_.End();
    }
    if (!exchange_.Hold(listing_->bytes())) return FreeInSlices(loop_, std::move(listing_));
    body_.Flush();
    wants_room_ = !exchange_.HasRoom();
    if (wants_room_) return;
    loop_.Postpone([this, alive = std::weak_ptr(alive_)] {
      if (!alive.expired()) WriteSlice();
    });
  }

  void Fail(const Failure& failure) {
    call_.Cancel();
    page_ = {};
    FreeInSlices(loop_, std::move(listing_));
    RespondWithFailure(exchange_, failure, header_);
  }

  Loop& loop_;
  Exchange& exchange_;
  const KeysQuery query_;
  ServiceClient call_;
  PathReader reader_;
  pb::ResponseHeader header_;
  pb::RangeResponse page_;  // With the keys that are not in the listing yet.
  std::shared_ptr<Listing> listing_;
  ResponseBody body_{exchange_, kJson};
  bool wants_room_ = false;
  const std::shared_ptr<const void> alive_ = std::make_shared<char>();
};
}  // namespace

std::unique_ptr<Responder> ServeRead(const Backend& backend, Exchange& exchange, KeysQuery query) {
  return std::make_unique<ReadResponder>(backend, exchange, std::move(query));
}
}  // namespace holdfast::gateway::v2
