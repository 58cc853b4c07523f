#pragma once
#include <memory>
#include <string>
#include <utility>

#include "core/base/result.h"
#include "gateway/http/exchange.h"

// How an Error looks in HTTP.
namespace holdfast::gateway {
// As etcd's JSON gateway maps them.
int HttpStatusOf(Code code);

// An application/problem+json answer (RFC 9457).
struct Problem {
  Problem(int http_status, std::string cause) : status(http_status), detail(std::move(cause)) {}
  // With the status that HTTP has for it, which is not always etcd's.
  Problem(const Error& error);

  // Its members, without the braces.
  [[nodiscard]] std::string Members() const;

  int status;
  std::string detail;
  std::string more;  // Further members, each after a comma.
};

void RespondWithProblem(Exchange& exchange, const Problem& problem);
// The same, for a function that routes: it returns null, as no Responder is needed.
std::unique_ptr<Responder> Rejected(Exchange& exchange, const Problem& problem);
// Says how old an answer from a copy that is out of touch may be. Nothing for zero.
void AddAge(Exchange& exchange, Duration staleness);
}  // namespace holdfast::gateway
