#pragma once
#include <string_view>

// The values of an event's `kind`. Scripts filter by them, so they never change.
namespace holdfast {
namespace event {
constexpr std::string_view kStart = "start";
constexpr std::string_view kStop = "stop";
constexpr std::string_view kElection = "election";
constexpr std::string_view kHandover = "handover";
constexpr std::string_view kQuorum = "quorum";
constexpr std::string_view kLink = "link";
constexpr std::string_view kOutOfService = "fence";
constexpr std::string_view kRepair = "repair";
constexpr std::string_view kDisk = "disk";
constexpr std::string_view kSnapshot = "snapshot";
constexpr std::string_view kAlarm = "alarm";
constexpr std::string_view kJoin = "join";
constexpr std::string_view kRemoval = "removal";
constexpr std::string_view kMembership = "membership";
constexpr std::string_view kCompaction = "compaction";
constexpr std::string_view kBackup = "backup";
constexpr std::string_view kCertificate = "certificate";
}  // namespace event

constexpr std::string_view kEventKinds =
    "start|stop|election|handover|quorum|link|fence|repair|disk|snapshot|alarm|join|removal|"
    "membership|compaction|backup|certificate";

constexpr bool IsEventKind(std::string_view word) {
  for (std::string_view rest = kEventKinds;; rest.remove_prefix(rest.find('|') + 1)) {
    if (rest.substr(0, rest.find('|')) == word) return true;
    if (rest.find('|') == std::string_view::npos) return false;
  }
}
}  // namespace holdfast
