#pragma once
#include "core/state/apply/handlers.h"

// The handlers of the commands about hosts, their tokens and their CAs.
namespace holdfast {
Status ApplyEnrol(ApplyContext& context);
Status ApplyHostRevoke(ApplyContext& context);
Status ApplyEnrolTokenCreate(ApplyContext& context);
Status ApplyEnrolTokenRevoke(ApplyContext& context);
Status ApplyAuthorityReplace(ApplyContext& context);
Status ApplyRecordAuthorities(ApplyContext& context);
}  // namespace holdfast
