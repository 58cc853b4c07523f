#include "gateway/v2/look.h"

#include <algorithm>

#include "core/api/errors.h"
#include "gateway/rpc/requests.h"
#include "gateway/v2/path.h"

namespace holdfast::gateway::v2 {
namespace {
// The path both ways, and its parent as a directory.
constexpr std::size_t kUsualRanges = 3;
// A marker with its note, and room for notes that v3's deletes have left behind.
constexpr std::int64_t kFewKeys = 8;
constexpr std::int64_t kFirstPageKeys = 256;

std::int64_t ContentsWanted(const Query& query) {
  if (query.action == Action::kGet) return kFirstPageKeys;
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

const Node* Sight::node() const {
  const Level& level = levels.front();
  if (level.file) return &*level.file;
  return level.directory ? &*level.directory : nullptr;
}

Failure Sight::Absence() const {
  const Level* missing = &levels.front();
  for (const Level& level : levels) {
    if (level.directory) break;
    if (level.file) return {kNotDirectory, level.path};
    missing = &level;
  }
  return {kKeyNotFound, missing->path};
}

Look::Look(Subcall& call, const Query& query, Done done)
    : call_(call), query_(query), done_(std::move(done)), paths_{query.path} {
  for (std::string_view above = ParentOf(query.path); above != "/"; above = ParentOf(above)) {
    paths_.emplace_back(above);
  }
  whole_ = query.path == "/" ? 1 : 2 * paths_.size();
  denied_ = whole_ + 1;
  // A tenant's own directory is then read without a denial, which would go in the audit log.
  const bool directory = query.in_order || (query.ends_in_slash && query.action == Action::kGet);
  asked_ = directory ? 1 : std::min(kUsualRanges, whole_);
}

void Look::AddRanges(Operations& operations) const {
  for (std::size_t i = 0; i < asked_; ++i) {
    const std::string& path = paths_[i / 2];
    pb::RangeRequest& range = i % 2 == 0 ? AddRange(operations, MarkerOf(path), DirectoryEnd(path))
                                         : AddRange(operations, path, NoteEnd(path));
    // An ancestor's marker and note come first.
    range.set_limit(i == 0 ? ContentsWanted(query_) : 2);
    range.set_serializable(query_.action == Action::kGet && !query_.quorum);
  }
}

void Look::Start() {
  pb::TxnRequest txn;
  AddRanges(*txn.mutable_success());
  call_.Ask<pb::TxnResponse>(Method::kTxn, txn, [this](Result<pb::TxnResponse>& answer) {
    answer.ok() ? Resume(*answer) : Narrow(answer.error());
  });
}

void Look::Narrow(const Error& error) {
  if (!(error == errors::kPermissionDenied) || asked_ == 1) return done_(error);
  denied_ = asked_;
  if (allowed_ >= denied_) allowed_ = 0;  // The caller's rights have shrunk.
  asked_ = (allowed_ + denied_) / 2;
  Start();
}

void Look::Resume(pb::TxnResponse& answer) {
  if (static_cast<std::size_t>(answer.responses_size()) != asked_) {
    return done_(Subcall::Unreadable());
  }
  Sight sight;
  sight.header = answer.header();
  for (int i = 0; i < answer.responses_size(); ++i) {
    const pb::RangeResponse& range = answer.responses(i).response_range();
    if (i % 2 == 0) {
      Level& level = sight.levels.emplace_back();
      level.path = paths_[sight.levels.size() - 1];
      level.directory = DirectoryIn(range, level.path);
      if (i > 0 && level.marked()) break;
    } else {
      sight.levels.back().file_seen = true;
      for (Node& file : NodesOf(range.kvs())) sight.levels.back().file = std::move(file);
    }
  }
  sight.contents = std::move(*answer.mutable_responses(0)->mutable_response_range());
  allowed_ = std::max(allowed_, asked_);
  if (Suffices(sight) || asked_ + 1 == denied_) return done_(std::move(sight));
  const bool ever_denied = denied_ <= whole_;
  asked_ = ever_denied             ? (allowed_ + denied_) / 2
           : asked_ < kUsualRanges ? std::min(kUsualRanges, whole_)
                                   : whole_;
  Start();
}

bool Look::Suffices(const Sight& sight) const {
  if (sight.levels.size() > 1 && sight.levels.back().marked()) return true;
  if (query_.in_order) return sight.levels.front().marked();
  // A node that is written needs its parent's lease.
  const bool writes = query_.action != Action::kGet && query_.action != Action::kDelete &&
                      query_.action != Action::kCompareAndDelete;
  return !writes && sight.node() != nullptr;
}
}  // namespace holdfast::gateway::v2
