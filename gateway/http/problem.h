#pragma once
#include <memory>
#include <string>
#include <utility>

#include "core/base/result.h"
#include "gateway/http/exchange.h"

// How an Error looks in HTTP.
namespace holdfast::gateway {
// Maps a gRPC code to an HTTP status as etcd's JSON gateway does.
int HttpStatusOf(Code code);

// An application/problem+json answer (RFC 9457).
struct Problem {
  Problem(int http_status, std::string cause) : status(http_status), detail(std::move(cause)) {}
  // Chooses the status that fits the error in HTTP's terms, which is not always HttpStatusOf's.
  Problem(const Error& error);

  // Returns the members of the JSON object, without the braces.
  [[nodiscard]] std::string Members() const;

  int status;
  std::string detail;
  std::string more;  // Further JSON members, each preceded by a comma.
};

void RespondWithProblem(Exchange& exchange, const Problem& problem);
// Responds with the problem and returns null, as a route does when it needs no Responder.
std::unique_ptr<Responder> Rejected(Exchange& exchange, const Problem& problem);
// Adds the headers that say how stale a disconnected proxy's answer may be. Zero adds none.
void AddAge(Exchange& exchange, Duration staleness);
}  // namespace holdfast::gateway
