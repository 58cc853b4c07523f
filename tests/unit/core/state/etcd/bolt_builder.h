#pragma once
#include <map>
#include <string>

#include "core/api/record.h"
#include "core/base/bytes.h"
#include "core/storage/file_system.h"

// Makes small bbolt files, for the states that a real etcd cannot be made to save on demand.
namespace holdfast::etcd {
constexpr std::uint32_t kTestPageBytes = 512;
using Pairs = std::map<std::string, std::string>;
using Buckets = std::map<std::string, Pairs>;

class BytesFile final : public storage::File {
 public:
  explicit BytesFile(std::string bytes) : bytes_(std::move(bytes)) {}

  Result<std::string> Read(std::uint64_t offset, std::size_t size) override {
    return offset < bytes_.size() ? bytes_.substr(offset, size) : "";
  }
  Status WritePieces(std::uint64_t offset, std::span<const std::string_view> pieces) override {
    for (const std::string_view piece : pieces) {
      bytes_.replace(offset, piece.size(), piece);
      offset += piece.size();
    }
    return {};
  }
  Status Truncate(std::uint64_t size) override {
    bytes_.resize(size);
    return {};
  }
  Status Sync() override { return {}; }
  Result<std::uint64_t> Size() override { return std::uint64_t{bytes_.size()}; }

 private:
  std::string bytes_;
};

// A revision as etcd stores it.
inline std::string RevisionBytes(char revision) {
  return std::string(7, '\0') + revision + '_' + std::string(8, '\0');
}

inline Pairs::value_type PutAt(char revision, std::string_view key, std::string_view value,
                               std::int64_t lease = 0) {
  const RecordPtr record =
      Record::Make({key, value, Revision(revision), Revision(revision), 1, LeaseId{lease}});
  return {RevisionBytes(revision), std::string(record->encoded())};
}

inline Pairs::value_type DeleteAt(char revision, std::string_view key) {
  return {RevisionBytes(revision) + 't', std::string(Record::MakeDeletion(key, {})->encoded())};
}

// `body` follows the page's header. It is padded to whole pages.
inline std::string Page(std::uint64_t id, std::uint16_t kind, std::size_t count,
                        const std::string& body) {
  const auto overflow = static_cast<std::uint32_t>((16 + body.size() - 1) / kTestPageBytes);
  std::string page;
  AppendFixed(page, id);
  AppendFixed(page, kind);
  AppendFixed(page, static_cast<std::uint16_t>(count));
  AppendFixed(page, overflow);
  (page += body).resize((overflow + std::size_t{1}) * kTestPageBytes);
  return page;
}

inline std::string LeafBody(const Pairs& pairs, bool of_buckets = false) {
  std::string elements;
  std::string data;
  for (const auto& [key, value] : pairs) {
    const std::size_t position = 16 * pairs.size() - elements.size() + data.size();
    for (const std::size_t field : {std::size_t{of_buckets}, position, key.size(), value.size()}) {
      AppendFixed(elements, static_cast<std::uint32_t>(field));
    }
    data += key + value;
  }
  return elements + data;
}

// The pages from 2 on: the keys under a branch, which is page 2, then their leaf, and then the root
// with the other buckets inside it. The keys must fit in one page.
inline std::string TreePages(Buckets buckets) {
  Pairs root;
  buckets.try_emplace("meta");
  const Pairs keys = buckets["key"];
  for (const auto& [name, pairs] : buckets) {
    std::string& value = root[name];
    AppendFixed(value, std::uint64_t{name == "key" ? 2U : 0U});
    AppendFixed(value, std::uint64_t{0});
    const std::string body = LeafBody(pairs);
    if (name != "key") value += Page(0, 2, pairs.size(), body).substr(0, 16 + body.size());
  }
  std::string branch(8, '\0');
  AppendFixed(branch, std::uint64_t{3});
  return Page(2, 1, 1, branch) + Page(3, 2, keys.size(), LeafBody(keys)) +
         Page(4, 2, root.size(), LeafBody(root, /*of_buckets=*/true));
}

// Puts the two meta pages in front, with page 4 as the root.
inline std::string WithMetaPages(std::string pages) {
  pages.resize((pages.size() + kTestPageBytes - 1) / kTestPageBytes * kTestPageBytes);
  std::string meta;
  for (const std::uint32_t field : {0xed0cdaedU, 2U, kTestPageBytes, 0U}) AppendFixed(meta, field);
  const std::uint64_t count = 2 + pages.size() / kTestPageBytes;
  for (const std::uint64_t field : {4UL, 0UL, 0UL, count, 1UL}) AppendFixed(meta, field);
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : meta) hash = (hash ^ static_cast<std::uint8_t>(byte)) * 0x100000001b3;
  AppendFixed(meta, hash);
  return Page(0, 4, 0, meta) + Page(1, 4, 0, meta) + pages;
}
}  // namespace holdfast::etcd
