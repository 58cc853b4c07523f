#pragma once
#include <cstddef>
#include <string>
#include <string_view>

// The paths of v2's tree, and the v3 keys that hold it.
//
// The file /a/b is the key "/a/b", and the directory /a is every key that begins with "/a/". That
// key itself, the directory's marker, lets an empty directory exist. So a grant, a jail or a quota
// on a prefix covers a subtree and nothing else.
namespace holdfast::gateway::v2 {
// A write compares two keys for each directory that it makes, within the usual 128 operations.
constexpr std::size_t kMaxDepth = 60;
// Requests and listings repeat a path for each directory on it.
constexpr std::size_t kMaxPathBytes = 8192;

// Resolves "." and "..", and drops empty names: "a//b/../c/" is "/a/c". The root is "/".
std::string CleanPath(std::string_view path);
// Whether it is clean, has no zero byte, and is within both limits.
bool IsPath(std::string_view path);
std::string_view ParentOf(std::string_view path);
bool IsBelow(std::string_view path, std::string_view directory);
// Whether any name between `directory` and `path`, which is below it, begins with an underscore.
bool IsHidden(std::string_view path, std::string_view directory);

std::string MarkerOf(std::string_view directory);
// The first key after all of the directory's.
std::string DirectoryEnd(std::string_view directory);
// Returns the metadata key of a file's key or of a marker; see node.h.
std::string MetadataKeyOf(std::string_view key);
// Returns the first key after this one and its metadata key.
std::string MetadataEnd(std::string_view key);
}  // namespace holdfast::gateway::v2
