#include "gateway/v2/path_reader.h"

#include <algorithm>

#include "core/api/errors.h"
#include "gateway/rpc/requests.h"
#include "gateway/v2/path.h"

namespace holdfast::gateway::v2 {
namespace {
// The usual read covers the path as a directory and as a file, and its parent as a directory.
constexpr std::size_t kUsualRanges = 3;
// Enough for a marker with its metadata, and for metadata keys that v3's deletes have left behind.
constexpr std::int64_t kFewKeys = 8;
constexpr std::int64_t kFirstPageKeys = 256;
// These are read whole, and the rest of a listing as fast as the client takes it.
constexpr std::int64_t kFirstListedKeys = 64;

std::int64_t ContentsWanted(const KeysQuery& query) {
  if (query.action == Action::kGet) return kFirstListedKeys;
  if (query.action == Action::kUpdate) return 2 * (kMaxMovedNodes + 1);
  return query.action == Action::kDelete && !query.recursive ? kFirstPageKeys : kFewKeys;
}

std::optional<Node> DirectoryIn(const pb::RangeResponse& range, const std::string& path) {
  const KeyValues& kvs = range.kvs();
  for (int i = 0; i < kvs.size(); ++i) {
    std::optional<Node> node = NodeAt(kvs, i);
    if (node) return node->path == path ? node : Node::Implied(path, node->create_revision);
  }
  if (range.more() || path == "/") return Node::Implied(path, range.header().revision());
  return std::nullopt;
}
}  // namespace

const Node* PathState::node() const {
  const PathEntry& entry = entries.front();
  if (entry.file) return &*entry.file;
  return entry.directory ? &*entry.directory : nullptr;
}

Failure PathState::NotFoundFailure() const {
  const PathEntry* missing = &entries.front();
  for (const PathEntry& entry : entries) {
    if (entry.directory) break;
    if (entry.file) return {kNotDirectory, entry.path};
    missing = &entry;
  }
  return {kKeyNotFound, missing->path};
}

PathReader::PathReader(ServiceClient& call, const KeysQuery& query, Done done)
    : call_(call), query_(query), done_(std::move(done)), paths_{query.path} {
  for (std::string_view above = ParentOf(query.path); above != "/"; above = ParentOf(above)) {
    paths_.emplace_back(above);
  }
  all_ranges_ = query.path == "/" ? 1 : 2 * paths_.size();
  denied_ = all_ranges_ + 1;
  // A tenant's own directory is then read without a denial, which would go in the audit log.
  const bool directory = query.in_order || (query.ends_in_slash && query.action == Action::kGet);
  asked_ = directory ? 1 : std::min(kUsualRanges, all_ranges_);
}

void PathReader::AddRanges(Operations& operations) const {
  for (std::size_t i = 0; i < asked_; ++i) {
    const std::string& path = paths_[i / 2];
    pb::RangeRequest& range = i % 2 == 0 ? AddRange(operations, MarkerOf(path), DirectoryEnd(path))
                                         : AddRange(operations, path, MetadataEnd(path));
    // Of an ancestor only the marker and its metadata are needed, and they sort first.
    range.set_limit(i == 0 ? ContentsWanted(query_) : 2);
    range.set_serializable(query_.action == Action::kGet && !query_.quorum);
  }
}

void PathReader::Start() {
  pb::TxnRequest txn;
  AddRanges(*txn.mutable_success());
  call_.Ask<pb::TxnResponse>(Method::kTxn, txn, [this](Result<pb::TxnResponse>& answer) {
    answer.ok() ? Resume(*answer) : OnError(answer.error());
  });
}

void PathReader::OnError(const Error& error) {
  if (!(error == errors::kPermissionDenied) || asked_ == 1) return done_(error);
  denied_ = asked_;
  if (allowed_ >= denied_) allowed_ = 0;  // The caller has lost a permission.
  asked_ = (allowed_ + denied_) / 2;
  Start();
}

void PathReader::Resume(pb::TxnResponse& answer) {
  if (static_cast<std::size_t>(answer.responses_size()) != asked_) {
    return done_(ServiceClient::Unreadable());
  }
  PathState state;
  state.header = answer.header();
  for (int i = 0; i < answer.responses_size(); ++i) {
    const pb::RangeResponse& range = answer.responses(i).response_range();
    if (i % 2 == 0) {
      PathEntry& entry = state.entries.emplace_back();
      entry.path = paths_[state.entries.size() - 1];
      entry.directory = DirectoryIn(range, entry.path);
      if (i > 0 && entry.marked()) break;
    } else {
      state.entries.back().file_seen = true;
      for (Node& file : NodesOf(range.kvs())) state.entries.back().file = std::move(file);
    }
  }
  state.contents = std::move(*answer.mutable_responses(0)->mutable_response_range());
  allowed_ = std::max(allowed_, asked_);
  if (Suffices(state) || asked_ + 1 == denied_) return done_(std::move(state));
  const bool ever_denied = denied_ <= all_ranges_;
  asked_ = ever_denied             ? (allowed_ + denied_) / 2
           : asked_ < kUsualRanges ? std::min(kUsualRanges, all_ranges_)
                                   : all_ranges_;
  Start();
}

bool PathReader::Suffices(const PathState& state) const {
  if (state.entries.size() > 1 && state.entries.back().marked()) return true;
  if (query_.in_order) return state.entries.front().marked();
  // A node that is written needs its parent's lease.
  const bool writes = query_.action != Action::kGet && query_.action != Action::kDelete &&
                      query_.action != Action::kCompareAndDelete;
  return !writes && state.node() != nullptr;
}
}  // namespace holdfast::gateway::v2
