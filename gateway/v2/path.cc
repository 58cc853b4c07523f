#include "gateway/v2/path.h"

#include <algorithm>

namespace holdfast::gateway::v2 {
std::string CleanPath(std::string_view path) {
  std::string clean;
  while (!path.empty()) {
    const std::string_view name = path.substr(0, path.find('/'));
    path.remove_prefix(std::min(name.size() + 1, path.size()));
    if (name == "..") {
      clean.erase(std::min(clean.rfind('/'), clean.size()));
    } else if (!name.empty() && name != ".") {
      clean.append("/").append(name);
    }
  }
  return clean.empty() ? "/" : clean;
}

bool IsPath(std::string_view path) {
  return path.size() <= kMaxPathBytes && path.find('\0') == std::string_view::npos &&
         static_cast<std::size_t>(std::count(path.begin(), path.end(), '/')) <= kMaxDepth &&
         CleanPath(path) == path;
}

std::string_view ParentOf(std::string_view path) {
  return path.substr(0, std::max<std::size_t>(path.rfind('/'), 1));
}

bool IsBelow(std::string_view path, std::string_view directory) {
  return path.size() > directory.size() && path.starts_with(directory) &&
         (directory == "/" || path[directory.size()] == '/');
}

bool IsHidden(std::string_view path, std::string_view directory) {
  return path.find("/_", directory == "/" ? 0 : directory.size()) != std::string_view::npos;
}

std::string MarkerOf(std::string_view directory) {
  return directory == "/" ? "/" : std::string(directory) + '/';
}

std::string DirectoryEnd(std::string_view directory) {
  std::string end = MarkerOf(directory);
  ++end.back();
  return end;
}

// No path has a zero byte, so nothing sorts between a key and its metadata key.
std::string MetadataKeyOf(std::string_view key) { return std::string(key) + '\0' + ".v2"; }

std::string MetadataEnd(std::string_view key) { return std::string(key) + '\1'; }
}  // namespace holdfast::gateway::v2
