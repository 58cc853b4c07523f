#include "cli/commands/subprocess.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <system_error>

#include "core/base/logger.h"

namespace holdfast::cli {
namespace {
std::vector<char*> Pointers(std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  for (std::size_t i = 0; i < texts.size(); ++i) pointers[i] = texts[i].data();
  return pointers;
}

void GiveTerminal(pid_t group) {
  const auto before = std::signal(SIGTTOU, SIG_IGN);
  tcsetpgrp(STDIN_FILENO, group);
  std::signal(SIGTTOU, before);
}
}  // namespace

Subprocess::Subprocess(Loop& loop, std::function<void(int)> on_exit)
    : on_exit_(std::move(on_exit)) {
  loop.OnSignal(SIGCHLD, [this] { Reap(); });
}

Status Subprocess::Start(std::vector<std::string> command,
                         const std::map<std::string, std::string>& variables) {
  // Other threads may be running, so nothing may allocate between the fork and the exec.
  std::vector<std::string> environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    const std::string name = text.substr(0, text.find('='));
    if (!variables.contains(name)) environment.push_back(text);
  }
  for (const auto& [name, value] : variables) environment.emplace_back(name + "=").append(value);
  const std::vector<char*> arguments = Pointers(command);
  const std::vector<char*> entries = Pointers(environment);
  const std::string exec_error = "holdfast: cannot run " + Quoted(command[0]) + "\n";
  const pid_t parent = getpid();
  has_terminal_ = tcgetpgrp(STDIN_FILENO) == getpgrp();

  pid_ = fork();
  if (pid_ < 0) return Error(Code::kInternal, "cannot fork", std::system_category().message(errno));
  if (pid_ == 0) {
    setpgid(0, 0);
    if (has_terminal_) GiveTerminal(getpid());
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() == parent) execvpe(arguments[0], arguments.data(), entries.data());
    [[maybe_unused]] const ssize_t size =
        write(STDERR_FILENO, exec_error.data(), exec_error.size());
    _exit(kCannotRun);
  }
  setpgid(pid_, pid_);  // Here too, so that no signal is sent before the group exists.
  running_ = true;
  return {};
}

void Subprocess::Signal(int number) const {
  if (pid_ > 0) kill(-pid_, number);
}

void Subprocess::Reap() {
  int status = 0;
  if (!running_ || waitpid(pid_, &status, WNOHANG | WUNTRACED) != pid_) return;
  if (WIFSTOPPED(status)) {
    // Ctrl-Z would leave the terminal with a stopped command, and the lock held.
    if (WSTOPSIG(status) == SIGTSTP) Signal(SIGCONT);
    return;
  }
  running_ = false;
  if (has_terminal_) GiveTerminal(getpgrp());
  on_exit_(WIFEXITED(status) ? WEXITSTATUS(status) : kSignalBase + WTERMSIG(status));
}
}  // namespace holdfast::cli
