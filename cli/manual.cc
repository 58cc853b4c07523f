// holdfast(1), in roff.
#include <fmt/core.h>

#include "cli/client/invocation.h"
#include "cli/common/console.h"
#include "cli/dispatch.h"
#include "conf/help.h"
#include "core/base/text.h"
#include "core/base/version.h"

namespace holdfast::cli {
namespace {
using conf::Roff;

constexpr std::string_view kOpening = R"(.SH NAME
holdfast \- a replicated key-value store with etcd's API
.SH SYNOPSIS
.B holdfast
.I COMMAND
.RI [ FLAG ]...
.SH DESCRIPTION
.B holdfast serve
runs a member of a cluster, and
.B holdfast proxy
serves the same API with no vote and no data.
The other commands are a client of either, or work on files.
.PP
A flag of a member or a proxy may also be a variable, such as
.B HOLDFAST_NAME
or
.BR ETCD_NAME ,
or a line of the file that
.B \-\-config\-file
names.
A flag beats a variable, which beats the file.
.SH COMMANDS
)";

constexpr std::string_view kClientFlagsSection = R"(.SH CLIENT FLAGS
Every command that calls a cluster takes these.
They may also be variables:
.B HOLDFAST_ENDPOINTS
or
.BR ETCDCTL_ENDPOINTS ,
and so on.
)";

constexpr std::string_view kClosing = R"(.SH EXIT STATUS
A client command exits with 0 for success, 1 for a failure, 2 for a mistake in the command line,
3 if something was not found, 4 if a condition did not hold, 5 if the cluster is unavailable,
6 if it was denied, 7 if a quota is used up, and 8 if a lock was lost.
.PP
A member exits with 1 if it cannot start, 10 if it was removed, 11 if its disk is stuck,
12 if a write failed, 13 if the cluster needs a newer version, 14 if its memory is damaged,
and 15 if it is to join afresh.
.SH FILES
.TP
.I /etc/holdfast/member.yaml
The settings of
.BR holdfast.service .
.TP
.I /etc/holdfast/proxy.yaml
The settings of
.BR holdfast\-proxy.service .
.TP
.I /var/lib/holdfast
That member's data.
.SH SEE ALSO
.BR etcdctl (1),
and the guides in
.IR /usr/share/doc/holdfast/docs .
)";

std::string Section(const Command& command) {
  std::string text =
      fmt::format(".SS \"{}\"\n{}\n.PP\n.RS 4\n.EX\n", Roff(Usage(command)), Roff(command.summary));
  for (const std::string_view example : SplitList(command.examples, '\n')) {
    text += Roff(example) + "\n";
  }
  text += ".EE\n.RE\n";
  if (command.family == Family::kClient || command.family == Family::kLocal) {
    return text + conf::ManualEntries({"", command.options});
  }
  for (const conf::Group& group : TableOf(command)) {
    const std::string entries = conf::ManualEntries(group);
    if (!entries.empty()) text += fmt::format(".PP\n.I {}\n{}", Roff(group.title), entries);
  }
  return text;
}
}  // namespace

Outcome PrintManualPage(const conf::Values& /*values*/) {
  // Flags and URLs must not be hyphenated, and a line that one of them fills cannot be justified.
  std::string page = fmt::format(
      ".nr HY 0\n.ds AD l\n.TH HOLDFAST 1 \"\" \"Holdfast {}\"\n.ad l\n{}", kVersion, kOpening);
  for (const Command& command : AllCommands()) page += Section(command);
  return Print(fmt::format("{}{}{}{}", page, kClientFlagsSection,
                           conf::ManualEntries(ClientGroup()), kClosing));
}
}  // namespace holdfast::cli
