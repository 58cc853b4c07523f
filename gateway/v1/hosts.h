#pragma once
#include "gateway/v1/call.h"

// /v1/hosts and /v1/enrol-tokens.
namespace holdfast::gateway {
void ListHosts(V1Call& call);
void RevokeHost(V1Call& call);
void UndoRevocation(V1Call& call);
void ListEnrolTokens(V1Call& call);
void CreateEnrolToken(V1Call& call);
void RevokeEnrolToken(V1Call& call);
}  // namespace holdfast::gateway
