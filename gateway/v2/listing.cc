#include "gateway/v2/listing.h"

#include <algorithm>
#include <utility>

#include "gateway/v2/path.h"
#include "gateway/v2/replies.h"

namespace holdfast::gateway::v2 {
namespace {
// A metadata key has the place of its node.
std::string PlaceOf(std::string_view key) {
  std::string place(key.substr(0, key.find('\0')));
  std::ranges::replace(place, '/', '\0');
  return place;
}
}  // namespace

Listing::Listing(const Node& top, bool recursive, std::string& out)
    : top_(top.path), recursive_(recursive), out_(out), open_{{PlaceOf(MarkerOf(top_))}} {
  AppendNodeMembers(out_ += '{', top, now_);
  if (top.dir) spans_.push_back({MarkerOf(top_), DirectoryEnd(top_)});
}

void Listing::Add(const Node& node) {
  if (!IsBelow(node.path, top_)) return;
  for (std::size_t start = MarkerOf(top_).size(); node.path[start] != '_';) {
    const std::size_t slash = node.path.find('/', start);
    if (slash == std::string::npos) return Hold(PlaceOf(node.key()), node);
    std::string place = PlaceOf(std::string_view(node.path).substr(0, slash + 1));
    if (place > written_ && !held_.contains(place)) {
      Hold(std::move(place), Node::Implied(node.path.substr(0, slash), node.create_revision));
    }
    if (!recursive_) return;
    start = slash + 1;
  }
}

void Listing::Hold(std::string place, const Node& node) {
  const auto [entry, added] = held_.try_emplace(std::move(place));
  if (!added) return;
  AppendNodeMembers(entry->second, node, now_);
  held_bytes_ += entry->first.size() + entry->second.size();
}

void Listing::AddedBefore(const std::string& key) {
  spans_.back().begin = key;
  WriteFreed();
}

const Listing::Span* Listing::NextSpan() {
  if (!recursive_ && !spans_.empty()) {
    // The rest of a directory's keys add nothing to it.
    std::string& key = spans_.back().begin;
    const std::size_t slash = key.find('/', MarkerOf(top_).size());
    const std::string place = PlaceOf(key.substr(0, slash + 1));
    if (slash != std::string::npos &&
        (written_ == place || held_.contains(place) || IsHidden(key.substr(0, slash), top_))) {
      key = DirectoryEnd(key.substr(0, slash));
    }
  }
  while (!spans_.empty() && spans_.back().begin >= spans_.back().end) spans_.pop_back();
  if (spans_.empty()) {
    while (!held_.empty()) WriteFirst();
    while (!open_.empty()) CloseDirectory();
    return nullptr;
  }
  WriteFreed();
  if (!full()) return &spans_.back();
  const std::string directory(DirectoryAhead(spans_.back()));
  if (!directory.empty()) {
    Span before = spans_.back();
    before.end = MarkerOf(directory);
    spans_.back().begin = DirectoryEnd(directory);
    spans_.push_back(std::move(before));
    spans_.push_back({MarkerOf(directory), DirectoryEnd(directory)});
  }
  spans_.back().held_before = held_bytes_;
  return &spans_.back();
}

std::string_view Listing::DirectoryAhead(const Span& span) const {
  const std::string_view key = span.begin;
  for (std::size_t end = MarkerOf(top_).size(); end < key.size() && key[end] != '\0'; ++end) {
    const bool sorts_first = static_cast<unsigned char>(key[end]) < '/' && key[end - 1] != '/';
    if (sorts_first && MarkerOf(key.substr(0, end)) < span.end) return key.substr(0, end);
  }
  return {};
}

void Listing::WriteFreed() {
  Span& span = spans_.back();
  const std::string_view directory = DirectoryAhead(span);
  const std::string unread = PlaceOf(directory.empty() ? span.begin : MarkerOf(directory));
  while (!held_.empty() && held_.begin()->first < unread) WriteFirst();
  span.held_before = std::min(span.held_before, held_bytes_);
}

void Listing::WriteFirst() {
  auto node = held_.extract(held_.begin());
  held_bytes_ -= node.key().size() + node.mapped().size();
  written_ = std::move(node.key());
  while (!written_.starts_with(open_.back().place)) CloseDirectory();
  out_ += std::exchange(open_.back().listed, true) ? ",{" : R"(,"nodes":[{)";
  out_ += node.mapped();
  if (written_.ends_with('\0')) {
    open_.push_back({written_});
  } else {
    out_ += '}';
  }
}

void Listing::CloseDirectory() {
  out_ += open_.back().listed ? "]}" : "}";
  open_.pop_back();
}
}  // namespace holdfast::gateway::v2
