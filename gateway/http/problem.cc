#include "gateway/http/problem.h"

#include "core/api/errors.h"
#include "core/base/text.h"

namespace holdfast::gateway {
namespace {
int ProblemStatusOf(const Error& error) {
  if (error == errors::kUserEmpty || error == errors::kAuthFailed) return 401;
  if (error == errors::kCompacted) return 410;
  if (error == errors::kRequestTooLarge) return 413;
  // A learner is a member that is still catching up, so the client should try another.
  if (error == errors::kNotForLearner) return 503;
  if (error.code == Code::kFailedPrecondition) return 409;
  if (error.code == Code::kDeadlineExceeded || error.code == Code::kCancelled) return 503;
  return HttpStatusOf(error.code);
}

std::string ProblemDetailOf(const Error& error) {
  if (error == errors::kUserEmpty) {
    return "authentication is on: send a token in the Authorization header, a user and a password, "
           "or a client certificate";
  }
  std::string text = error.ToString();
  for (const std::string_view prefix : {"etcdserver: ", "holdfast: ", "mvcc: "}) {
    if (text.starts_with(prefix)) text.erase(0, prefix.size());
  }
  return text;
}
}  // namespace

int HttpStatusOf(Code code) {
  using enum Code;
  static constexpr std::pair<Code, int> kStatuses[] = {{kOk, 200},
                                                       {kInvalidArgument, 400},
                                                       {kFailedPrecondition, 400},
                                                       {kOutOfRange, 400},
                                                       {kUnauthenticated, 401},
                                                       {kPermissionDenied, 403},
                                                       {kNotFound, 404},
                                                       {kAlreadyExists, 409},
                                                       {kAborted, 409},
                                                       {kResourceExhausted, 429},
                                                       {kCancelled, 499},
                                                       {kUnimplemented, 501},
                                                       {kUnavailable, 503},
                                                       {kDeadlineExceeded, 504}};
  for (const auto& [known, status] : kStatuses) {
    if (known == code) return status;
  }
  return 500;
}

Problem::Problem(const Error& error)
    : status(ProblemStatusOf(error)), detail(ProblemDetailOf(error)) {}

std::string Problem::Members() const {
  std::string out = R"("title":)";
  AppendJsonString(out, ReasonPhrase(status));
  out += R"(,"status":)" + std::to_string(status) + R"(,"detail":)";
  AppendJsonString(out, detail);
  return out + more;
}

void RespondWithProblem(Exchange& exchange, const Problem& problem) {
  // Basic is not offered, as a browser would prompt for a password and then always send it.
  if (problem.status == 401) exchange.AddHeader("www-authenticate", R"(Bearer realm="holdfast")");
  if (problem.status == 429 || problem.status == 503) exchange.AddHeader("retry-after", "1");
  exchange.Respond(problem.status, "application/problem+json", "{" + problem.Members() + "}\n");
}

std::unique_ptr<Responder> Rejected(Exchange& exchange, const Problem& problem) {
  RespondWithProblem(exchange, problem);
  return nullptr;
}

void AddAge(Exchange& exchange, Duration staleness) {
  using std::chrono::ceil;
  if (staleness <= Duration()) return;
  exchange.AddHeader("age", std::to_string(ceil<std::chrono::seconds>(staleness).count()));
  exchange.AddHeader("holdfast-staleness-ms",
                     std::to_string(ceil<std::chrono::milliseconds>(staleness).count()));
}
}  // namespace holdfast::gateway
