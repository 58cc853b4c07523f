#pragma once
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "core/base/result.h"

// v2's errors, whose numbers and words its clients depend on.
namespace holdfast::gateway::v2 {
struct FailureKind {
  int code;
  int status;
  std::string_view message;
};

constexpr FailureKind kKeyNotFound{100, 404, "Key not found"};
constexpr FailureKind kCompareFailed{101, 412, "Compare failed"};
constexpr FailureKind kNotFile{102, 403, "Not a file"};
constexpr FailureKind kNotDirectory{104, 400, "Not a directory"};
constexpr FailureKind kKeyExists{105, 412, "Key already exists"};
constexpr FailureKind kRootReadOnly{107, 400, "Root is read only"};
constexpr FailureKind kNotEmpty{108, 403, "Directory not empty"};
constexpr FailureKind kUnauthorized{110, 401, "The request requires user authentication"};
constexpr FailureKind kEmptyPrevValue{201, 400, "PrevValue is Required in POST form"};
constexpr FailureKind kBadTtl{202, 400, "The given TTL in POST form is not a number"};
constexpr FailureKind kBadIndex{203, 400, "The given index in POST form is not a number"};
constexpr FailureKind kInvalidField{209, 400, "Invalid field"};
constexpr FailureKind kInvalidForm{210, 400, "Invalid POST form"};
constexpr FailureKind kRefreshWithValue{211, 400, "Value provided on refresh"};
constexpr FailureKind kRefreshWithoutTtl{212, 400, "A TTL must be provided on refresh"};
constexpr FailureKind kInternal{300, 500, "Raft Internal Error"};
constexpr FailureKind kIndexCleared{401, 400,
                                    "The event in requested index is outdated and cleared"};

struct Failure {
  Failure(const FailureKind& failure_kind, std::string why)
      : kind(failure_kind), cause(std::move(why)) {}
  // Chooses v2's nearest error, and puts the original message in the cause.
  Failure(const Error& error);

  FailureKind kind;
  std::string cause;
};
}  // namespace holdfast::gateway::v2
