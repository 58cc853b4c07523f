#include "core/state/etcd/bolt_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <optional>

#include "core/base/bytes.h"
#include "core/storage/files.h"

namespace holdfast::etcd {
namespace {
constexpr std::uint32_t kBoltMagic = 0xed0cdaed;
constexpr std::uint32_t kBoltVersion = 2;
// A page begins with its id (8 bytes), its kind (2), its number of elements (2), and the number of
// further pages that it runs over (4).
constexpr std::size_t kPageHeadBytes = 16;
constexpr std::size_t kElementBytes = 16;
// A bucket's value is its root page and a counter. With root 0, the bucket's only page follows.
constexpr std::size_t kBucketHeadBytes = 16;
constexpr std::size_t kMetaBytes = 64;
constexpr std::uint16_t kBranchPage = 1;
constexpr std::uint16_t kLeafPage = 2;
constexpr std::uint32_t kBucketElement = 1;
constexpr std::uint32_t kLeastPageBytes = 512;
constexpr std::uint32_t kMostPageBytes = 1 << 20;
constexpr std::uint32_t kMostValueBytes = INT32_MAX;
constexpr int kMostLevels = 32;

// Each of the first two pages describes a tree. Commits write them in turn.
struct Meta {
  std::uint32_t version = 0;
  std::uint32_t page_bytes = 0;
  std::uint64_t root = 0;
  std::uint64_t pages = 0;
  std::uint64_t transaction = 0;
};

std::uint64_t Fnv1a(std::string_view bytes) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<std::uint8_t>(byte)) * 0x100000001b3;
  return hash;
}

// bbolt falls back on the other one if this one is bad, which would hide the latest commit.
Result<Meta> ReadMeta(storage::File& file, std::uint64_t offset, std::string_view name) {
  HOLDFAST_ASSIGN(const std::string bytes, file.Read(offset + kPageHeadBytes, kMetaBytes));
  if (bytes.size() < kMetaBytes) return storage::Damage(name, "it is cut short in its header");
  ByteReader reader(bytes);
  Meta meta;
  reader.Fixed<std::uint32_t>();  // The magic.
  meta.version = reader.Fixed<std::uint32_t>();
  meta.page_bytes = reader.Fixed<std::uint32_t>();
  reader.Fixed<std::uint32_t>();  // Flags.
  meta.root = reader.Fixed<std::uint64_t>();
  reader.Take(2 * sizeof(std::uint64_t));  // The root's counter, and the list of free pages.
  meta.pages = reader.Fixed<std::uint64_t>();
  meta.transaction = reader.Fixed<std::uint64_t>();
  const std::uint64_t checksum = Fnv1a({bytes.data(), kMetaBytes - sizeof checksum});
  if (reader.Fixed<std::uint64_t>() != checksum) {
    return storage::Damage(name, "its header fails its checksum");
  }
  if (meta.version != kBoltVersion || !std::has_single_bit(meta.page_bytes) ||
      meta.page_bytes < kLeastPageBytes || meta.page_bytes > kMostPageBytes) {
    return storage::Damage(name, "its header has an unknown version or page size");
  }
  return meta;
}
}  // namespace

// One pass over one tree.
class BoltFile::Walk {
 public:
  // A page with those that it runs over, or the page inside a small bucket's value.
  struct Node {
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
    std::string start;  // Its first bytes.
  };
  struct Element {
    std::string_view key;
    std::string_view value;
    std::uint64_t value_offset = 0;
    bool bucket = false;
  };
  using OnElement = absl::FunctionRef<Status(const Element&)>;

  Walk(const BoltFile& bolt, Order order)
      : bolt_(bolt), order_(order), unread_(bolt.pages_ * bolt.page_bytes_) {}

  static Result<std::optional<Node>> FindBucket(const BoltFile& bolt, std::string_view name) {
    Walk walk(bolt, Order::kAscending);
    std::optional<Node> found;
    HOLDFAST_ASSIGN(const Node root, walk.ReadPage(bolt.root_));
    HOLDFAST_TRY(walk.Run(root, 0, [&](const Element& element) -> Status {
      if (element.key != name) return {};
      if (!element.bucket || element.value.size() < kBucketHeadBytes) {
        return bolt.Damage(fmt::format("its bucket \"{}\" is malformed", name));
      }
      if (const auto page = ByteReader(element.value).Fixed<std::uint64_t>(); page != 0) {
        HOLDFAST_ASSIGN(found, walk.ReadPage(page));
      } else {
        const std::string_view inner = element.value.substr(kBucketHeadBytes);
        found = Node{element.value_offset + kBucketHeadBytes, inner.size(), std::string(inner)};
      }
      return {};
    }));
    return found;
  }

  Status Run(const Node& node, int level, OnElement visit) {
    HOLDFAST_ASSIGN(const std::string head, Slice(node, 0, kPageHeadBytes));
    ByteReader reader(std::string_view(head).substr(sizeof(std::uint64_t)));
    const auto kind = reader.Fixed<std::uint16_t>();
    const std::size_t count = reader.Fixed<std::uint16_t>();
    if (kind != kLeafPage && (kind != kBranchPage || count == 0 || level >= kMostLevels)) {
      return Malformed(node.offset, "is no part of a tree");
    }
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t index = order_ == Order::kAscending ? i : count - 1 - i;
      const std::uint64_t at = kPageHeadBytes + index * kElementBytes;
      HOLDFAST_ASSIGN(const std::string element, Slice(node, at, kElementBytes));
      if (kind == kLeafPage) {
        HOLDFAST_TRY(VisitLeaf(node, at, ByteReader(element), visit));
        continue;
      }
      // The place and the size of the child's first key come before its id.
      const std::string_view id = std::string_view(element).substr(2 * sizeof(std::uint32_t));
      HOLDFAST_ASSIGN(const Node child, ReadPage(ByteReader(id).Fixed<std::uint64_t>()));
      HOLDFAST_TRY(Run(child, level + 1, visit));
    }
    return {};
  }

 private:
  Status VisitLeaf(const Node& node, std::uint64_t at, ByteReader element, OnElement visit) {
    const auto flags = element.Fixed<std::uint32_t>();
    const std::uint64_t key_at = at + element.Fixed<std::uint32_t>();
    const std::uint64_t key_bytes = element.Fixed<std::uint32_t>();
    const std::uint64_t value_bytes = element.Fixed<std::uint32_t>();
    if (key_bytes == 0 || value_bytes > kMostValueBytes) {
      return Malformed(node.offset, "has an element of an impossible size");
    }
    HOLDFAST_ASSIGN(const std::string pair, Slice(node, key_at, key_bytes + value_bytes));
    const std::string_view key = std::string_view(pair).substr(0, key_bytes);
    if (!last_key_.empty() && (order_ == Order::kAscending ? key <= last_key_ : key >= last_key_)) {
      return Malformed(node.offset, "has keys out of order");
    }
    last_key_ = key;
    return visit({key, std::string_view(pair).substr(key_bytes), node.offset + key_at + key_bytes,
                  (flags & kBucketElement) != 0});
  }

  Result<Node> ReadPage(std::uint64_t id) {
    if (id >= bolt_.pages_) {
      return bolt_.Damage(fmt::format("it refers to page {}, and has {}", id, bolt_.pages_));
    }
    const std::uint64_t offset = id * bolt_.page_bytes_;
    HOLDFAST_ASSIGN(std::string start, Read(offset, bolt_.page_bytes_));
    ByteReader reader(start);
    if (reader.Fixed<std::uint64_t>() != id) return Malformed(offset, "has another page's id");
    reader.Take(2 * sizeof(std::uint16_t));
    const std::uint64_t pages = std::uint64_t{1} + reader.Fixed<std::uint32_t>();
    if (pages > bolt_.pages_ - id) return Malformed(offset, "runs past the end of the file");
    return Node{offset, pages * bolt_.page_bytes_, std::move(start)};
  }

  Result<std::string> Slice(const Node& node, std::uint64_t at, std::uint64_t size) {
    if (at + size > node.size) return Malformed(node.offset, "has an element beyond its end");
    // A tree uses each byte once. This ends a cycle, and elements that share their bytes.
    if (size > unread_) return Malformed(node.offset, "is reached more than once");
    unread_ -= size;
    if (at + size <= node.start.size()) return node.start.substr(at, size);
    return Read(node.offset + at, size);
  }

  [[nodiscard]] Result<std::string> Read(std::uint64_t offset, std::uint64_t size) const {
    HOLDFAST_ASSIGN(std::string bytes, bolt_.file_->Read(offset, size));
    if (bytes.size() < size) return bolt_.Damage("it became shorter while it was read");
    return bytes;
  }

  [[nodiscard]] Error Malformed(std::uint64_t offset, std::string_view what) const {
    return bolt_.Damage(fmt::format("page {} {}", offset / bolt_.page_bytes_, what));
  }

  const BoltFile& bolt_;
  Order order_;
  std::uint64_t unread_;
  std::string last_key_;
};

bool BoltFile::Recognises(std::string_view start) {
  ByteReader reader(start);
  reader.Take(kPageHeadBytes);
  return reader.Fixed<std::uint32_t>() == kBoltMagic;
}

Result<BoltFile> BoltFile::Open(storage::File& file, std::string name) {
  HOLDFAST_ASSIGN(const std::uint64_t size, file.Size());
  HOLDFAST_ASSIGN(const Meta first, ReadMeta(file, 0, name));
  HOLDFAST_ASSIGN(const Meta second, ReadMeta(file, first.page_bytes, name));
  const Meta& meta = second.transaction > first.transaction ? second : first;
  BoltFile bolt(file, std::move(name));
  if (meta.pages > size / meta.page_bytes) {
    return bolt.Damage(
        fmt::format("it is cut short: it has {} bytes, and should have {} pages of {}", size,
                    meta.pages, meta.page_bytes));
  }
  bolt.page_bytes_ = meta.page_bytes;
  bolt.pages_ = meta.pages;
  bolt.root_ = meta.root;
  return bolt;
}

Status BoltFile::Scan(std::string_view bucket, Visit visit, Order order) const {
  HOLDFAST_ASSIGN(const auto root, Walk::FindBucket(*this, bucket));
  if (!root) return {};
  return Walk(*this, order).Run(*root, 0, [&](const Walk::Element& element) -> Status {
    if (element.bucket) return Damage(fmt::format("its bucket \"{}\" holds another", bucket));
    return visit(element.key, element.value);
  });
}

Result<bool> BoltFile::Has(std::string_view bucket) const {
  HOLDFAST_ASSIGN(const auto root, Walk::FindBucket(*this, bucket));
  return root.has_value();
}

Error BoltFile::Damage(std::string_view what) const { return storage::Damage(name_, what); }
}  // namespace holdfast::etcd
