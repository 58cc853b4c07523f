#include "core/io/file_owner.h"

#include <absl/strings/numbers.h>
#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include <system_error>

#include "core/base/logger.h"

namespace holdfast {
Status SetFileOwner(const std::string& path, const std::string& owner) {
  const std::size_t colon = owner.find(':');
  const std::string user_name = owner.substr(0, colon);
  const std::string group_name = colon == std::string::npos ? "" : owner.substr(colon + 1);
  auto user_id = static_cast<uid_t>(-1);  // Leaves it as it is.
  auto group_id = static_cast<gid_t>(-1);
  if (!user_name.empty() && !absl::SimpleAtoi(user_name, &user_id)) {
    const passwd* found = getpwnam(user_name.c_str());
    if (found == nullptr) return Invalid("there is no user " + Quoted(user_name));
    user_id = found->pw_uid;
  }
  if (!group_name.empty() && !absl::SimpleAtoi(group_name, &group_id)) {
    const group* found = getgrnam(group_name.c_str());
    if (found == nullptr) return Invalid("there is no group " + Quoted(group_name));
    group_id = found->gr_gid;
  }
  if (lchown(path.c_str(), user_id, group_id) == 0) return {};
  const std::string cause = std::system_category().message(errno);
  return Invalid("cannot give it to " + Quoted(owner) + ": " + cause);
}
}  // namespace holdfast
