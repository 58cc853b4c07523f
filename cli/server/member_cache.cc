#include "cli/server/member_cache.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "core/base/checksum.h"
#include "tls/files.h"

namespace holdfast::cli {
MemberCache::MemberCache(Loop& loop, Logger& log, std::string folder,
                         const std::vector<Url>& endpoints)
    : loop_(loop), log_(log), folder_(std::move(folder)) {
  std::uint64_t sum = 0;  // Their order does not matter.
  for (const Url& url : endpoints) sum += Checksum(url.ToString());
  path_ = fmt::format("{}/members-{:016x}", folder_, sum);
}

// The first line is the cluster's id, and each further one a URL.
KnownMembers MemberCache::Load() {
  if (access(path_.c_str(), F_OK) != 0) return {};
  const Result<std::string> text = tls::ReadFile(path_);
  std::vector<std::string> lines;
  if (text.ok()) lines = absl::StrSplit(*text, '\n', absl::SkipWhitespace());
  std::uint64_t cluster = 0;
  if (lines.empty() || !absl::SimpleHexAtoi(lines[0], &cluster)) {
    log_.Warn("starting from --endpoints alone: " +
              (text.ok() ? Quoted(path_) + " is damaged" : text.error().message));
    return {};
  }
  text_ = *text;
  return {ClusterId{cluster}, {lines.begin() + 1, lines.end()}};
}

void MemberCache::Save(const KnownMembers& members) {
  if (members.urls.empty() && text_.empty()) return;
  std::string text = fmt::format("{:x}\n", Raw(members.cluster));
  for (const std::string& url : members.urls) text += url + "\n";
  if (std::exchange(text_, text) != text && !writing_) Write();
}

void MemberCache::Write() {
  writing_ = true;
  if (!worker_) worker_ = StartWorker(loop_);
  const auto status = std::make_shared<Status>();
  worker_->Run(
      [this, status, text = text_] {
        *status = tls::MakeFolder(folder_);
        if (status->ok()) *status = tls::WriteFile(path_, text, 0600);
      },
      [this, status, written = text_] {
        writing_ = false;
        if (!status->ok()) {
          log_.Warn("the members will be forgotten in a restart; see --data-dir: " +
                    status->error().message);
        }
        if (written != text_) Write();
      });
}
}  // namespace holdfast::cli
