#pragma once
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "gateway/v2/failure.h"
#include "gateway/v2/node.h"

namespace holdfast::gateway::v2 {
// A request under /v2/keys, checked.
struct KeysQuery {
  Action action = Action::kGet;
  std::string path;
  bool ends_in_slash = false;  // A hint that it is a directory.
  bool in_order = false;       // A POST: `path` is the directory of a new node.

  std::string value;
  bool dir = false;
  std::optional<std::chrono::seconds> ttl;
  bool refresh = false;
  std::string prev_value;        // Empty for any.
  std::uint64_t prev_index = 0;  // 0 for any.
  bool no_value_on_success = false;

  bool recursive = false;
  bool quorum = false;
  bool wait = false;
  bool stream = false;
  std::uint64_t wait_index = 0;  // 0 for the next change.
};

// `path` is what follows /v2/keys, still escaped. A field in the body outranks one in the URL.
std::variant<KeysQuery, Failure> ParseQuery(std::string_view method, std::string_view path,
                                            std::string_view url_query, std::string_view form_body);
}  // namespace holdfast::gateway::v2
