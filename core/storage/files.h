#pragma once
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/storage/file_system.h"

// What all of our files share: their names, their first bytes, and how they come into being.
namespace holdfast::storage {
constexpr std::uint32_t kFormatVersion = 1;

constexpr std::string_view kLogPrefix = "log-";
constexpr std::string_view kSnapshotPrefix = "snapshot-";
// A restored state, in a directory that has yet to enter a cluster.
constexpr const char* kSeedName = "seed";
constexpr std::string_view kAsidePrefix = "damaged-";
// A file has this suffix until it is whole and synced. Start-up removes any that remain.
constexpr std::string_view kPartialSuffix = ".partial";

std::string NumberedName(std::string_view prefix, std::uint64_t number);
// The numbers of the files with that prefix, in ascending order.
Result<std::vector<std::uint64_t>> ListNumbered(FileSystem& files, std::string_view prefix);

// A preamble is eight bytes of magic, the format version, and a checksummed body.
std::string EncodePreamble(std::string_view magic, std::string_view body);
struct Preamble {
  std::string_view body;
  std::size_t size = 0;
};
Result<Preamble> DecodePreamble(std::string_view magic, std::string_view bytes,
                                std::string_view name);

Result<std::string> ReadWhole(FileSystem& files, const std::string& name);
// After a crash the file is either as it was or holds all of `bytes`.
Status WriteWhole(FileSystem& files, const std::string& name, std::string_view bytes);
Status RemovePartialFiles(FileSystem& files);
// Keeps a file out of use, for inspection.
Status SetAside(FileSystem& files, const std::string& name);
Status RemoveFilesSetAside(FileSystem& files);
// Sets aside every log and snapshot file, in place of the last lot that was. With `keep_in_use`
// they also keep their own names.
Status SetAllAside(FileSystem& files, bool keep_in_use);

Error Damage(std::string_view name, std::string_view what);
}  // namespace holdfast::storage
