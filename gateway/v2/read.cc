// GET under /v2/keys: a file, or a directory's listing, which is read in pages at one revision.
#include <map>

#include "gateway/http/problem.h"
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

  [[nodiscard]] std::string Json() const {
    std::string out = R"({"action":"get","node":)";
    out.reserve(bytes_ + root_.members.size());
    Append(out, root_);
    return out += "}\n";
  }

 private:
  struct Entry {
    std::string members;
    std::map<std::pair<std::string, bool>, std::unique_ptr<Entry>> children;  // By name and kind.
  };

  void Describe(Entry& entry, const Node& node) {
    bytes_ -= entry.members.size();
    entry.members.clear();
    AppendNodeMembers(entry.members, node, now_);
    bytes_ += entry.members.size();
  }

  static void Append(std::string& out, const Entry& entry) {
    out.append("{").append(entry.members);
    std::string_view before = R"(,"nodes":[)";
    for (const auto& [name, child] : entry.children) {
      Append(out += std::exchange(before, ","), *child);
    }
    out += entry.children.empty() ? "}" : "]}";
  }

  std::string top_;
  bool recursive_;
  WallTime now_ = WallNow();
  Entry root_;
  std::size_t bytes_ = 0;
};

class ReadResponder final : public Responder {
 public:
  ReadResponder(const Backend& backend, Exchange& exchange, KeysQuery query)
      : exchange_(exchange),
        query_(std::move(query)),
        call_(backend, CallerOf(exchange)),
        reader_(call_, query_, [this](const Result<PathState>& state) { OnRead(state); }) {
    reader_.Start();
  }

 private:
  void OnRead(const Result<PathState>& state) {
    if (!state.ok()) return Fail(state.error());
    header_ = state->header;
    AddAge(exchange_, call_.staleness());
    const Node* node = state->node();
    if (node == nullptr) return Fail(state->NotFoundFailure());
    listing_ = std::make_unique<Listing>(*node, query_.recursive);
    node->dir ? OnPage(state->contents) : Answer();
  }

  void OnPage(const pb::RangeResponse& page) {
    for (int i = 0; i < page.kvs_size(); ++i) {
      if (const std::optional<Node> node = NodeAt(page.kvs(), i)) listing_->Add(*node);
      if (listing_->too_large()) {
        return Fail({kInvalidField, "a listing may have 64 MiB; list the directory in parts"});
      }
    }
    if (!page.more() || page.kvs().empty()) return Answer();
    pb::RangeRequest request =
        ForKeys(listing_->After(page.kvs().rbegin()->key()), DirectoryEnd(query_.path));
    request.set_revision(header_.revision());
    request.set_limit(kPageKeys);
    request.set_serializable(!query_.quorum);
    call_.Ask<pb::RangeResponse>(Method::kRange, request, [this](const auto& next) {
      next.ok() ? OnPage(*next) : Fail(next.error());
    });
  }

  void Answer() {
    AddIndexes(exchange_, header_);
    // The listing is freed here, as this object lives until the connection's next request.
    const std::string json = std::exchange(listing_, nullptr)->Json();
    exchange_.Respond(200, kJson, json);
  }

  void Fail(const Failure& failure) {
    listing_.reset();
    RespondWithFailure(exchange_, failure, header_);
  }

  Exchange& exchange_;
  const KeysQuery query_;
  ServiceClient call_;
  PathReader reader_;
  pb::ResponseHeader header_;
  std::unique_ptr<Listing> listing_;
};
}  // namespace

std::unique_ptr<Responder> ServeRead(const Backend& backend, Exchange& exchange, KeysQuery query) {
  return std::make_unique<ReadResponder>(backend, exchange, std::move(query));
}
}  // namespace holdfast::gateway::v2
