#include "core/runtime/exit_process.h"

#include <gtest/gtest.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

namespace holdfast {
TEST(ExitProcessTest, ShutsEverySocketButTheOneThatTheLogGoesTo) {
  std::array<int, 2> journal{};
  std::array<int, 2> client{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, journal.data()), 0);
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, client.data()), 0);
  const pid_t child = fork();
  if (child == 0) {
    close(journal[1]);
    dup2(journal[0], STDERR_FILENO);
    ExitProcess(ExitCode::kRemoved);
  }
  int status = 0;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(WEXITSTATUS(status), static_cast<int>(ExitCode::kRemoved));
  EXPECT_EQ(send(journal[0], "x", 1, MSG_NOSIGNAL), 1);
  EXPECT_EQ(send(client[0], "x", 1, MSG_NOSIGNAL), -1);
}
}  // namespace holdfast
