#include "core/state/mvcc/revision_stamps.h"

#include <algorithm>

#include "core/base/bytes.h"
#include "core/base/check.h"
#include "core/base/checksum.h"

namespace holdfast {
namespace {
template <typename Stamp>
void AppendDifference(std::string& out, const Stamp& last, const Stamp& next) {
  AppendVarint(out, static_cast<std::uint64_t>(next.revision - last.revision));
  AppendVarint(out, static_cast<std::uint64_t>((next.time - last.time).count()));
}

// The sums are unsigned, as a damaged snapshot may make them overflow.
template <typename Stamp>
void AddDifference(ByteReader& reader, Stamp& stamp) {
  const auto add = [&](std::int64_t number) {
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(number) + reader.Varint());
  };
  stamp.revision = Revision(add(Raw(stamp.revision)));
  stamp.time = Duration(add(stamp.time.count()));
}
}  // namespace

void RevisionStamps::Append(const Block& block, const Entry& last, const Entry& next) {
  AppendDifference(block.rest, last, next);
  AppendVarint(block.rest, next.author);
  if (++block.size == kBlockStamps) block.rest.shrink_to_fit();
}

void RevisionStamps::Decode(const Block& block, std::vector<Entry>& out) {
  Entry entry = block.first;
  out.push_back(entry);
  for (ByteReader reader(block.rest); !reader.empty();) {
    AddDifference(reader, entry);
    entry.author = static_cast<std::uint32_t>(reader.Varint());
    out.push_back(entry);
  }
}

std::uint32_t RevisionStamps::IdOf(std::string_view author) {
  if (const auto known = ids_.find(author); known != ids_.end()) return known->second;
  if (free_ids_.empty()) {
    free_ids_.push_back(static_cast<std::uint32_t>(authors_.size()));
    authors_.emplace_back();
  }
  const std::uint32_t id = free_ids_.back();
  free_ids_.pop_back();
  authors_[id] = {ids_.emplace(author, id).first, Checksum(author)};
  return id;
}

void RevisionStamps::Release(std::uint32_t author) {
  if (--authors_.at(author).stamps > 0) return;
  ids_.erase(authors_[author].name);
  free_ids_.push_back(author);
}

std::uint64_t RevisionStamps::Add(const RevisionStamp& stamp) {
  HOLDFAST_CHECK(Follows(stamp));
  const Entry entry{stamp.revision, stamp.time, IdOf(stamp.author)};
  Author& author = authors_[entry.author];
  ++author.stamps;
  if (blocks_.empty() || blocks_.rbegin()->size >= kBlockStamps) {
    blocks_.insert(blocks_.end(), Block{entry});
  } else {
    Append(*blocks_.rbegin(), last_, entry);
  }
  last_ = entry;
  decoded_.clear();
  return author.hash + static_cast<std::uint64_t>(stamp.time.count());
}

// A block that shrinks is joined with its neighbours, so blocks stay half full on average.
void RevisionStamps::Erase(std::span<const Revision> revisions) {
  if (revisions.empty()) return;
  decoded_.clear();
  std::vector<Entry> kept;
  while (!revisions.empty()) {
    auto block = blocks_.upper_bound(revisions.front());
    if (block == blocks_.begin()) {
      revisions = revisions.subspan(1);
      continue;
    }
    kept.clear();
    Decode(*--block, kept);
    const auto end = std::ranges::upper_bound(revisions, kept.back().revision);
    const std::span<const Revision> erased(revisions.begin(), end);
    revisions = revisions.subspan(std::max<std::size_t>(erased.size(), 1));
    std::erase_if(kept, [&](const Entry& entry) {
      const bool goes = std::ranges::binary_search(erased, entry.revision);
      if (goes) Release(entry.author);
      return goes;
    });
    block = blocks_.erase(block);
    if (block != blocks_.end() && kept.size() + block->size <= kBlockStamps) {
      Decode(*block, kept);
      block = blocks_.erase(block);
    }
    if (block != blocks_.begin() && kept.size() + std::prev(block)->size <= kBlockStamps) {
      std::vector<Entry> before;
      Decode(*--block, before);
      kept.insert(kept.begin(), before.begin(), before.end());
      blocks_.erase(block);
    }
    if (kept.empty()) continue;
    Block joined{kept.front()};
    for (std::size_t i = 1; i < kept.size(); ++i) Append(joined, kept[i - 1], kept[i]);
    joined.rest.shrink_to_fit();
    blocks_.insert(std::move(joined));
  }
  if (!blocks_.empty()) last_ = Decoded(*blocks_.rbegin()).back();
}

const std::vector<RevisionStamps::Entry>& RevisionStamps::Decoded(const Block& block) const {
  if (decoded_.empty() || decoded_.front().revision != block.first.revision) {
    decoded_.clear();
    Decode(block, decoded_);
  }
  return decoded_;
}

RevisionStamp RevisionStamps::StampOf(const Entry& entry) const {
  return {entry.revision, entry.time, authors_.at(entry.author).name->first};
}

std::optional<RevisionStamp> RevisionStamps::Find(Revision revision) const {
  const auto above = blocks_.upper_bound(revision);
  if (above == blocks_.begin()) return std::nullopt;
  const std::vector<Entry>& entries = Decoded(*std::prev(above));
  const auto entry = std::ranges::lower_bound(entries, revision, {}, &Entry::revision);
  if (entry == entries.end() || entry->revision != revision) return std::nullopt;
  return StampOf(*entry);
}

RevisionStamps::Neighbours RevisionStamps::Around(Duration time) const {
  Neighbours found;
  const auto above = blocks_.upper_bound(time);
  if (above != blocks_.end()) found.after = StampOf(above->first);
  if (above == blocks_.begin()) return found;
  const std::vector<Entry>& entries = Decoded(*std::prev(above));
  const auto later = std::ranges::upper_bound(entries, time, {}, &Entry::time);
  found.until = StampOf(*std::prev(later));
  if (later != entries.end()) found.after = StampOf(*later);
  return found;
}

std::size_t RevisionStamps::bytes() const {
  constexpr std::size_t kMapNodeBytes = 80;
  std::size_t all = authors_.capacity() * sizeof(Author);
  for (const Block& block : blocks_) all += 2 * sizeof(Block) + block.rest.capacity();
  for (const auto& [name, id] : ids_) all += kMapNodeBytes + name.capacity();
  return all;
}

void MinuteMarks::Add(const RevisionStamp& stamp) {
  if (!marks_.empty() && stamp.time / 1min == marks_.back().time / 1min) return;
  if (marks_.size() == kMaxMarks) marks_.pop_front();
  marks_.push_back({stamp.revision, stamp.time, {}});
}

Revision MinuteMarks::Until(Duration time) const {
  const auto later = std::ranges::upper_bound(marks_, time, {}, &RevisionStamp::time);
  return later == marks_.begin() ? Revision() : std::prev(later)->revision;
}

void StampsRow::Add(const RevisionStamp& stamp) {
  AppendDifference(bytes_, last_, stamp);
  const auto [author, first] = authors_.try_emplace(stamp.author, authors_.size());
  AppendVarint(bytes_, author->second);
  if (first) AppendSized(bytes_, stamp.author);
  last_ = stamp;
}

std::optional<std::vector<RevisionStamp>> StampsRow::Decode(std::string_view row) {
  std::vector<RevisionStamp> stamps;
  std::vector<std::string_view> authors;
  ByteReader reader(row);
  for (RevisionStamp stamp; !reader.empty(); stamps.push_back(stamp)) {
    AddDifference(reader, stamp);
    const std::uint64_t author = reader.Varint();
    if (author == authors.size()) authors.push_back(reader.Sized());
    if (author >= authors.size()) return std::nullopt;
    stamp.author = authors[author];
  }
  return reader.ok() ? std::optional(std::move(stamps)) : std::nullopt;
}
}  // namespace holdfast
