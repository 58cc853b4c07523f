#pragma once
#include "core/api/etcd/kv.pb.h"
#include "core/server/handlers/calls.h"

namespace holdfast {
// Answers a transaction that writes in no branch: at once, or over several turns if its compares or
// its ranges cover many keys. The store must be ReadyFor it.
void AnswerTxnRead(HandlerContext& context, const Request& request,
                   const etcdserverpb::TxnRequest& txn);
}  // namespace holdfast
