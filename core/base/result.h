#pragma once
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

#include "core/base/check.h"

namespace holdfast {
// gRPC's status codes, with their numbers.
enum class Code : std::uint8_t {
  kOk = 0,
  kCancelled = 1,
  kUnknown = 2,
  kInvalidArgument = 3,
  kDeadlineExceeded = 4,
  kNotFound = 5,
  kAlreadyExists = 6,
  kPermissionDenied = 7,
  kResourceExhausted = 8,
  kFailedPrecondition = 9,
  kAborted = 10,
  kOutOfRange = 11,
  kUnimplemented = 12,
  kInternal = 13,
  kUnavailable = 14,
  kDataLoss = 15,
  kUnauthenticated = 16,
};

struct Error;

// A row of an error table, such as core/api/errors.h.
struct ErrorKind {
  Code code;
  std::string_view message;

  [[nodiscard]] Error Because(std::string detail) const;
};

// An expected failure. etcd's clients compare `message` whole, so the cause in our own words goes
// in `detail`, which the plain HTTP API and the command line show. Neither may hold a secret.
struct Error {
  Error(Code error_code, std::string text, std::string cause = {})
      : code(error_code), message(std::move(text)), detail(std::move(cause)) {}
  Error(const ErrorKind& kind) : code(kind.code), message(kind.message) {}

  bool operator==(const ErrorKind& kind) const {
    return code == kind.code && message == kind.message;
  }
  // The message with its detail, for a person to read.
  [[nodiscard]] std::string ToString() const {
    return detail.empty() ? message : message + ": " + detail;
  }

  Code code;
  std::string message;
  std::string detail;
};

inline Error ErrorKind::Because(std::string detail) const {
  return {code, std::string(message), std::move(detail)};
}

inline Error Invalid(std::string why) { return {Code::kInvalidArgument, std::move(why)}; }

// A value or the reason for its absence. Asking for the side that is not there aborts.
template <typename T>
class [[nodiscard]] Result {
 public:
  Result(const T& value) : state_(value) {}
  Result(T&& value) : state_(std::move(value)) {}
  Result(Error error) : state_(std::move(error)) {}
  Result(const ErrorKind& kind) : state_(Error(kind)) {}

  [[nodiscard]] bool ok() const { return state_.index() == 0; }
  [[nodiscard]] const Error& error() const {
    HOLDFAST_CHECK(!ok());
    return *std::get_if<1>(&state_);
  }
  T& value() & {
    HOLDFAST_CHECK(ok());
    return *std::get_if<0>(&state_);
  }
  const T& value() const& {
    HOLDFAST_CHECK(ok());
    return *std::get_if<0>(&state_);
  }
  T&& value() && { return std::move(value()); }
  T& operator*() { return value(); }
  const T& operator*() const { return value(); }
  T* operator->() { return &value(); }
  const T* operator->() const { return &value(); }

 private:
  std::variant<T, Error> state_;
};

// Success, written `return {};`, or an error.
class [[nodiscard]] Status {
 public:
  Status() = default;
  Status(Error error) : error_(std::move(error)) {}
  Status(const ErrorKind& kind) : error_(kind) {}

  [[nodiscard]] bool ok() const { return !error_.has_value(); }
  [[nodiscard]] const Error& error() const {
    HOLDFAST_CHECK(error_.has_value());
    return *error_;
  }

 private:
  std::optional<Error> error_;
};
}  // namespace holdfast

// Returns from the caller with the error of a Status or a Result, if it has one.
#define HOLDFAST_TRY(expression)                         \
  do {                                                   \
    if (const auto& tried = (expression); !tried.ok()) { \
      return tried.error();                              \
    }                                                    \
  } while (false)

// The same for a Result, whose value otherwise goes to `target`. That may be a declaration.
#define HOLDFAST_ASSIGN(target, ...) HOLDFAST_ASSIGN_AT(__LINE__, target, __VA_ARGS__)
#define HOLDFAST_ASSIGN_AT(line, ...) HOLDFAST_ASSIGN_IN(line, __VA_ARGS__)
#define HOLDFAST_ASSIGN_IN(line, target, ...)            \
  auto result_##line = (__VA_ARGS__);                    \
  if (!result_##line.ok()) return result_##line.error(); \
  target = std::move(result_##line).value()
