#include "core/storage/files.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "core/base/bytes.h"
#include "core/base/checksum.h"

namespace holdfast::storage {
namespace {
Status RemoveIf(FileSystem& files, bool (*chosen)(const std::string&)) {
  HOLDFAST_ASSIGN(const auto names, files.List());
  for (const std::string& name : names) {
    if (chosen(name)) HOLDFAST_TRY(files.Remove(name));
  }
  return {};
}
}  // namespace

std::string NumberedName(std::string_view prefix, std::uint64_t number) {
  return fmt::format("{}{:016x}", prefix, number);
}

Result<std::vector<std::uint64_t>> ListNumbered(FileSystem& files, std::string_view prefix) {
  HOLDFAST_ASSIGN(const auto names, files.List());
  std::vector<std::uint64_t> numbers;
  for (const std::string& name : names) {
    if (!name.starts_with(prefix)) continue;
    std::uint64_t number = 0;
    std::from_chars(name.data() + prefix.size(), name.data() + name.size(), number, 16);
    if (name == NumberedName(prefix, number)) numbers.push_back(number);
  }
  std::ranges::sort(numbers);
  return numbers;
}

std::string EncodePreamble(std::string_view magic, std::string_view body) {
  std::string out(magic);
  AppendFixed(out, kFormatVersion);
  AppendFixed(out, static_cast<std::uint32_t>(body.size()));
  out.append(body);
  AppendFixed(out, Checksum(out));
  return out;
}

Result<Preamble> DecodePreamble(std::string_view magic, std::string_view bytes,
                                std::string_view name) {
  ByteReader reader(bytes);
  if (reader.Take(magic.size()) != magic) return Damage(name, "it does not begin as ours do");
  const auto version = reader.Fixed<std::uint32_t>();
  const std::string_view body = reader.Take(reader.Fixed<std::uint32_t>());
  const std::size_t covered = bytes.size() - reader.rest().size();
  if (reader.Fixed<std::uint64_t>() != Checksum(bytes.substr(0, covered)) || !reader.ok()) {
    return Damage(name, "its header fails its checksum");
  }
  if (version != kFormatVersion) {
    return Error(Code::kFailedPrecondition,
                 fmt::format("{} has format version {}, and this Holdfast reads version {}: run a "
                             "newer one",
                             name, version, kFormatVersion));
  }
  return Preamble{body, covered + sizeof(std::uint64_t)};
}

Result<std::string> ReadWhole(FileSystem& files, const std::string& name) {
  HOLDFAST_ASSIGN(const auto file, files.Open(name));
  HOLDFAST_ASSIGN(const auto size, file->Size());
  return file->Read(0, size);
}

Status WriteWhole(FileSystem& files, const std::string& name, std::string_view bytes) {
  const std::string partial = name + std::string(kPartialSuffix);
  HOLDFAST_ASSIGN(const auto file, files.Create(partial));
  HOLDFAST_TRY(file->Write(0, bytes));
  HOLDFAST_TRY(file->Sync());
  HOLDFAST_TRY(files.Rename(partial, name));
  return files.SyncNames();
}

Status RemovePartialFiles(FileSystem& files) {
  return RemoveIf(files, [](const std::string& name) { return name.ends_with(kPartialSuffix); });
}

Status SetAside(FileSystem& files, const std::string& name) {
  return files.Rename(name, std::string(kAsidePrefix) + name);
}

Status RemoveFilesSetAside(FileSystem& files) {
  return RemoveIf(files, [](const std::string& name) { return name.starts_with(kAsidePrefix); });
}

Status SetAllAside(FileSystem& files, bool keep_in_use) {
  HOLDFAST_ASSIGN(auto names, files.List());
  std::erase_if(names, [](const std::string& name) {
    return !(name.starts_with(kLogPrefix) || name.starts_with(kSnapshotPrefix)) ||
           name.ends_with(kPartialSuffix);
  });
  if (names.empty()) return {};
  HOLDFAST_TRY(RemoveFilesSetAside(files));
  for (const std::string& name : names) {
    HOLDFAST_TRY(files.Link(name, std::string(kAsidePrefix) + name));
  }
  if (keep_in_use) return {};
  for (const std::string& name : names) HOLDFAST_TRY(files.Remove(name));
  return files.SyncNames();
}

Error Damage(std::string_view name, std::string_view what) {
  return {Code::kDataLoss, fmt::format("{} is damaged: {}", name, what)};
}
}  // namespace holdfast::storage
