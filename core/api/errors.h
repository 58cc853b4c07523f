#pragma once
#include "core/base/result.h"

// Every error that etcd's clients know by its code and words. They compare the whole message, so a
// cause goes beside it: `errors::kPermissionDenied.Because("...")`.
namespace holdfast::errors {
inline constexpr ErrorKind kCancelled{Code::kCancelled, "etcdserver: request canceled"};

inline constexpr ErrorKind kEmptyKey{Code::kInvalidArgument, "etcdserver: key is not provided"};
inline constexpr ErrorKind kKeyNotFound{Code::kInvalidArgument, "etcdserver: key not found"};
inline constexpr ErrorKind kValueProvided{Code::kInvalidArgument, "etcdserver: value is provided"};
inline constexpr ErrorKind kLeaseProvided{Code::kInvalidArgument, "etcdserver: lease is provided"};
inline constexpr ErrorKind kTooManyOperations{Code::kInvalidArgument,
                                              "etcdserver: too many operations in txn request"};
inline constexpr ErrorKind kDuplicateKey{Code::kInvalidArgument,
                                         "etcdserver: duplicate key given in txn request"};
inline constexpr ErrorKind kInvalidClientVersion{Code::kInvalidArgument,
                                                 "etcdserver: invalid client api version"};
inline constexpr ErrorKind kInvalidSort{Code::kInvalidArgument, "etcdserver: invalid sort option"};
inline constexpr ErrorKind kBadMemberUrls{Code::kInvalidArgument,
                                          "etcdserver: given member URLs are invalid"};
inline constexpr ErrorKind kRequestTooLarge{Code::kInvalidArgument,
                                            "etcdserver: request is too large"};
inline constexpr ErrorKind kUserEmpty{Code::kInvalidArgument, "etcdserver: user name is empty"};
inline constexpr ErrorKind kRoleEmpty{Code::kInvalidArgument, "etcdserver: role name is empty"};
inline constexpr ErrorKind kAuthFailed{
    Code::kInvalidArgument, "etcdserver: authentication failed, invalid user ID or password"};
inline constexpr ErrorKind kPermissionNotGiven{Code::kInvalidArgument,
                                               "etcdserver: permission not given"};
inline constexpr ErrorKind kInvalidAuthManagement{Code::kInvalidArgument,
                                                  "etcdserver: invalid auth management"};
inline constexpr ErrorKind kInvalidDowngradeTarget{Code::kInvalidArgument,
                                                   "etcdserver: invalid downgrade target version"};

inline constexpr ErrorKind kDeadlineExceeded{Code::kDeadlineExceeded,
                                             "etcdserver: context deadline exceeded"};

inline constexpr ErrorKind kLeaseNotFound{Code::kNotFound, "etcdserver: requested lease not found"};
inline constexpr ErrorKind kMemberNotFound{Code::kNotFound, "etcdserver: member not found"};

inline constexpr ErrorKind kPermissionDenied{Code::kPermissionDenied,
                                             "etcdserver: permission denied"};

inline constexpr ErrorKind kNoSpace{Code::kResourceExhausted,
                                    "etcdserver: mvcc: database space exceeded"};
inline constexpr ErrorKind kTooManyRequests{Code::kResourceExhausted,
                                            "etcdserver: too many requests"};

inline constexpr ErrorKind kLeaseExists{Code::kFailedPrecondition,
                                        "etcdserver: lease already exists"};
inline constexpr ErrorKind kMemberExists{Code::kFailedPrecondition,
                                         "etcdserver: member ID already exist"};
inline constexpr ErrorKind kPeerUrlExists{Code::kFailedPrecondition,
                                          "etcdserver: Peer URLs already exists"};
inline constexpr ErrorKind kNotEnoughStarted{
    Code::kFailedPrecondition,
    "etcdserver: re-configuration failed due to not enough started members"};
inline constexpr ErrorKind kNotLearner{Code::kFailedPrecondition,
                                       "etcdserver: can only promote a learner member"};
inline constexpr ErrorKind kLearnerNotReady{
    Code::kFailedPrecondition,
    "etcdserver: can only promote a learner member which is in sync with leader"};
inline constexpr ErrorKind kTooManyLearners{Code::kFailedPrecondition,
                                            "etcdserver: too many learner members in cluster"};
inline constexpr ErrorKind kNoRootUser{Code::kFailedPrecondition,
                                       "etcdserver: root user does not exist"};
inline constexpr ErrorKind kNoRootRole{Code::kFailedPrecondition,
                                       "etcdserver: root user does not have root role"};
inline constexpr ErrorKind kUserExists{Code::kFailedPrecondition,
                                       "etcdserver: user name already exists"};
inline constexpr ErrorKind kUserNotFound{Code::kFailedPrecondition,
                                         "etcdserver: user name not found"};
inline constexpr ErrorKind kRoleExists{Code::kFailedPrecondition,
                                       "etcdserver: role name already exists"};
inline constexpr ErrorKind kRoleNotFound{Code::kFailedPrecondition,
                                         "etcdserver: role name not found"};
inline constexpr ErrorKind kRoleNotGranted{Code::kFailedPrecondition,
                                           "etcdserver: role is not granted to the user"};
inline constexpr ErrorKind kPermissionNotGranted{
    Code::kFailedPrecondition, "etcdserver: permission is not granted to the role"};
inline constexpr ErrorKind kAuthNotEnabled{Code::kFailedPrecondition,
                                           "etcdserver: authentication is not enabled"};
inline constexpr ErrorKind kNotLeader{Code::kFailedPrecondition, "etcdserver: not leader"};
inline constexpr ErrorKind kNotCapable{Code::kFailedPrecondition, "etcdserver: not capable"};
inline constexpr ErrorKind kNotForLearner{Code::kFailedPrecondition,
                                          "etcdserver: rpc not supported for learner"};
inline constexpr ErrorKind kBadTransferee{Code::kFailedPrecondition,
                                          "etcdserver: bad leader transferee"};
inline constexpr ErrorKind kNoDowngradeJob{Code::kFailedPrecondition,
                                           "etcdserver: no inflight downgrade job"};

inline constexpr ErrorKind kCompacted{Code::kOutOfRange,
                                      "etcdserver: mvcc: required revision has been compacted"};
inline constexpr ErrorKind kFutureRevision{
    Code::kOutOfRange, "etcdserver: mvcc: required revision is a future revision"};
inline constexpr ErrorKind kLeaseTtlTooLarge{Code::kOutOfRange, "etcdserver: too large lease TTL"};

inline constexpr ErrorKind kNoLeader{Code::kUnavailable, "etcdserver: no leader"};
inline constexpr ErrorKind kLeaderChanged{Code::kUnavailable, "etcdserver: leader changed"};
inline constexpr ErrorKind kStopped{Code::kUnavailable, "etcdserver: server stopped"};
inline constexpr ErrorKind kTimedOut{Code::kUnavailable, "etcdserver: request timed out"};
inline constexpr ErrorKind kUnhealthy{Code::kUnavailable, "etcdserver: unhealthy cluster"};

inline constexpr ErrorKind kCorrupt{Code::kDataLoss, "etcdserver: corrupt cluster"};

inline constexpr ErrorKind kInvalidToken{Code::kUnauthenticated, "etcdserver: invalid auth token"};

// Holdfast's own errors, which etcd has no equivalent of.
inline constexpr ErrorKind kMalformed{Code::kInvalidArgument, "holdfast: malformed request"};
inline constexpr ErrorKind kBadArgument{Code::kInvalidArgument, "holdfast: invalid argument"};
inline constexpr ErrorKind kTenantNotFound{Code::kNotFound, "holdfast: tenant not found"};
inline constexpr ErrorKind kTokenNotFound{Code::kNotFound, "holdfast: token not found"};
inline constexpr ErrorKind kGrantNotFound{Code::kNotFound, "holdfast: grant not found"};
inline constexpr ErrorKind kTenantConflict{Code::kAlreadyExists,
                                           "holdfast: the tenant's name or prefix is taken"};
inline constexpr ErrorKind kOverQuota{Code::kResourceExhausted, "holdfast: tenant quota exceeded"};
inline constexpr ErrorKind kAnswerTooLarge{Code::kResourceExhausted,
                                           "holdfast: the answer would be too large"};
inline constexpr ErrorKind kAuthAlreadyOn{Code::kFailedPrecondition,
                                          "holdfast: authentication is already enabled"};
inline constexpr ErrorKind kKeysChanged{Code::kAborted, "holdfast: the keys have changed"};
inline constexpr ErrorKind kLoadNotFound{
    Code::kAborted, "holdfast: the load has ended, or had no new keys for two minutes"};
// Inside a member: the command changed nothing, and its proposer estimates its cost again.
inline constexpr ErrorKind kCostChanged{Code::kResourceExhausted,
                                        "holdfast: the request's keys grew while it waited"};
// Inside a member: the entry changed nothing, and is applied again after more of a sliced deletion.
inline constexpr ErrorKind kDeletionUnfinished{Code::kUnavailable,
                                               "holdfast: a large deletion is under way"};
// Between a member and a proxy. This attempt applied nothing, but an earlier one may have.
inline constexpr ErrorKind kSessionExpired{Code::kUnavailable, "holdfast: session expired"};

// Of an import. The first is the answer to an ordinary write.
inline constexpr ErrorKind kImporting{
    Code::kFailedPrecondition,
    "holdfast: an import is under way, and writes wait for its cut-over"};
inline constexpr ErrorKind kCannotImport{Code::kFailedPrecondition, "holdfast: cannot import"};
// Another run has taken the import over, or has ended it.
inline constexpr ErrorKind kImportTakenOver{Code::kAborted,
                                            "holdfast: the import is not this run's"};
// The step does not start where the last one ended. Its sender should ask where that is.
inline constexpr ErrorKind kImportOutOfStep{Code::kAborted, "holdfast: the import is elsewhere"};

// Of a connection to another process.
// The call never left this process, so it is safe to send elsewhere. The detail says why: refused,
// no answer, or the cause of a failed TLS handshake.
inline constexpr ErrorKind kNotSent{Code::kUnavailable, "holdfast: cannot connect"};
// The connection broke, or the endpoint was destroyed, after the call may have arrived.
inline constexpr ErrorKind kConnectionLost{Code::kUnavailable, "holdfast: connection lost"};
}  // namespace holdfast::errors
