#pragma once
#include "core/base/result.h"
#include "core/state/auth/access_tables.h"
#include "core/state/hosts/host_table.h"
#include "core/state/hosts/stored.pb.h"

// Who gets a certificate. A member asks before it proposes an enrolment, so that refusals stay out
// of the log, and applying the command asks again.
namespace holdfast {
inline constexpr ErrorKind kEnrolmentRefused{Code::kPermissionDenied,
                                             "holdfast: enrolment refused"};

struct EnrolmentGrant {
  holdfastpb::StoredHost host;                        // As it is to be stored.
  std::optional<holdfastpb::StoredEnrolToken> token;  // If one of its uses is spent.
};

Result<EnrolmentGrant> DecideEnrolment(const HostTable& table, const AccessTables& access,
                                       const holdfastpb::EnrolCommand& command);

// Fails with the reason if it can enrol nobody at this time.
Status CheckUsable(const holdfastpb::EnrolToken& token, std::int64_t now);
}  // namespace holdfast
