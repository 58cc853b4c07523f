#include "core/runtime/exit_process.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <thread>

namespace holdfast {
namespace {
// Returns only if it cannot, and then a service manager has the exit code to go by.
void RunAgain() {
  std::vector<std::string> words;
  std::ifstream command_line("/proc/self/cmdline");
  for (std::string word; std::getline(command_line, word, '\0');) words.push_back(word);
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  // By its own path if that is still there, so that the process keeps its name.
  std::error_code ignored;
  ::execv(std::filesystem::read_symlink("/proc/self/exe", ignored).c_str(), arguments.data());
  ::execv("/proc/self/exe", arguments.data());
}

// Under systemd the log's output is a socket too. A file is not examined, as it may be stuck.
bool IsNetworkSocket(int descriptor) {
  const auto inode = [](int number) {
    int type = 0;
    socklen_t size = sizeof type;
    struct stat status {};
    if (::getsockopt(number, SOL_SOCKET, SO_TYPE, &type, &size) == 0) ::fstat(number, &status);
    return status.st_ino;
  };
  const ino_t own = inode(descriptor);
  return own != 0 && own != inode(STDOUT_FILENO) && own != inode(STDERR_FILENO);
}
}  // namespace

// A thread that is stuck in the kernel would keep the sockets open past _exit, and closing a file
// could get this one stuck too. So the sockets, and only they, are shut first.
void ExitProcess(ExitCode code) {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  const auto descriptors = static_cast<int>(std::min<rlim_t>(limit.rlim_cur, 1 << 20));
  for (int number = 3; number < descriptors; ++number) {
    if (::fcntl(number, F_SETFD, FD_CLOEXEC) == 0 && IsNetworkSocket(number))
      ::shutdown(number, SHUT_RDWR);
  }
  std::this_thread::sleep_for(100ms);  // For the log's thread to write the reason, if it can.
  if (code == ExitCode::kRejoin) RunAgain();
  ::_exit(static_cast<int>(code));
}
}  // namespace holdfast
