#include "tests/sim/fake_disk.h"

#include <algorithm>

namespace holdfast::sim {
class FakeDisk::OpenFile : public storage::File {
 public:
  OpenFile(FakeDisk& disk, std::shared_ptr<Inode> inode) : disk_(disk), inode_(std::move(inode)) {}

  Result<std::string> Read(std::uint64_t offset, std::size_t size) override {
    return inode_->bytes.substr(std::min<std::size_t>(offset, inode_->bytes.size()), size);
  }
  Status WritePieces(std::uint64_t offset, std::span<const std::string_view> pieces) override {
    HOLDFAST_TRY(disk_.Change());
    std::string bytes;
    for (const std::string_view piece : pieces) bytes += piece;
    if (disk_.full) bytes.resize(bytes.size() / 2);
    disk_.written_bytes += bytes.size();
    inode_->bytes.resize(std::max<std::size_t>(inode_->bytes.size(), offset + bytes.size()));
    inode_->bytes.replace(offset, bytes.size(), bytes);
    inode_->dirty_from = std::min<std::size_t>(inode_->dirty_from, offset);
    if (bytes.find_first_not_of('\0') != std::string_view::npos) inode_->last_write = offset;
    if (disk_.full) return Error(Code::kResourceExhausted, "No space left on device");
    return {};
  }
  Status Truncate(std::uint64_t size) override {
    HOLDFAST_TRY(disk_.Change());
    inode_->bytes.resize(size);
    inode_->last_write = inode_->last_synced_write = 0;
    inode_->dirty_from = std::min<std::size_t>(inode_->dirty_from, size);
    return {};
  }
  Status Sync() override {
    HOLDFAST_TRY(disk_.Change());
    if (disk_.syncs_fail) {
      inode_->synced.resize(inode_->bytes.size());
      inode_->dirty_from = inode_->bytes.size();
      return Error(Code::kInternal, "Input/output error");
    }
    inode_->last_synced_write = std::min(inode_->last_write, inode_->bytes.size());
    inode_->synced.resize(inode_->dirty_from);
    inode_->synced.append(inode_->bytes, inode_->dirty_from);
    inode_->dirty_from = inode_->bytes.size();
    return {};
  }
  Result<std::uint64_t> Size() override { return std::uint64_t{inode_->bytes.size()}; }

 private:
  FakeDisk& disk_;
  std::shared_ptr<Inode> inode_;
};

Status FakeDisk::Change() {
  if (!changes_left_) return {};
  if (*changes_left_ == 0) return Error(Code::kAborted, "the process died");
  --*changes_left_;
  return {};
}

Result<std::vector<std::string>> FakeDisk::List() {
  std::vector<std::string> names;
  for (const auto& [name, inode] : names_) names.push_back(name);
  return names;
}

Result<std::unique_ptr<storage::File>> FakeDisk::Open(const std::string& name) {
  if (!names_.contains(name)) return Error(Code::kInternal, name + " does not exist");
  return std::unique_ptr<storage::File>(std::make_unique<OpenFile>(*this, names_[name]));
}

Result<std::unique_ptr<storage::File>> FakeDisk::Create(const std::string& name) {
  HOLDFAST_TRY(Change());
  names_[name] = std::make_shared<Inode>();
  possible_names_.push_back(names_);
  return Open(name);
}

Status FakeDisk::Rename(const std::string& from, const std::string& to) {
  HOLDFAST_TRY(Change());
  if (!names_.contains(from)) return Error(Code::kInternal, from + " does not exist");
  names_[to] = names_[from];
  names_.erase(from);
  possible_names_.push_back(names_);
  return {};
}

Status FakeDisk::Link(const std::string& from, const std::string& to) {
  HOLDFAST_TRY(Change());
  if (!names_.contains(from)) return Error(Code::kInternal, from + " does not exist");
  names_[to] = names_[from];
  possible_names_.push_back(names_);
  return {};
}

Status FakeDisk::Remove(const std::string& name) {
  HOLDFAST_TRY(Change());
  if (names_.erase(name) == 0) return Error(Code::kInternal, name + " does not exist");
  possible_names_.push_back(names_);
  return {};
}

Status FakeDisk::SyncNames() {
  HOLDFAST_TRY(Change());
  possible_names_ = {names_};
  return {};
}

void FakeDisk::CutPower(Random& random) {
  constexpr std::size_t kSector = 32;
  names_ = possible_names_[random.Below(possible_names_.size())];
  possible_names_ = {names_};
  for (auto& [name, inode] : names_) {
    std::string left = inode->synced;
    if (inode->bytes.size() > inode->dirty_from && random.Percent(70)) {
      const std::size_t dirty = inode->bytes.size() - inode->dirty_from;
      const std::size_t end =
          inode->dirty_from + (random.Percent(50) ? dirty : random.Below(dirty));
      const std::uint64_t kept = random.Percent(50) ? 100 : 70;
      left.resize(std::max(left.size(), end));
      for (std::size_t at = inode->dirty_from; at < end; at += kSector) {
        const std::size_t size = std::min(kSector, end - at);
        if (random.Percent(kept)) left.replace(at, size, inode->bytes, at, size);
      }
    }
    *inode = {left, left, left.size()};
  }
}

void FakeDisk::Overwrite(const std::string& name, const std::string& bytes) {
  *names_.at(name) = {bytes, bytes, bytes.size()};
}

void FakeDisk::FlipBit(const std::string& name, std::size_t offset) {
  Inode& inode = *names_.at(name);
  inode.bytes.at(offset) ^= 0x10;
  if (offset < inode.synced.size()) inode.synced[offset] ^= 0x10;
}

FakeDisk FakeDisk::Copy() const {
  FakeDisk copy;
  for (const auto& [name, inode] : names_) {
    copy.names_[name] =
        std::make_shared<Inode>(Inode{inode->bytes, inode->bytes, inode->bytes.size()});
  }
  copy.possible_names_ = {copy.names_};
  return copy;
}

std::size_t FakeDisk::used_bytes() const {
  std::size_t total = 0;
  for (const auto& [name, inode] : names_) total += inode->bytes.size();
  return total;
}
}  // namespace holdfast::sim
