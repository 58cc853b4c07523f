#include "core/io/loop_thread.h"

#include <pthread.h>

namespace holdfast {
void LoopThread::Start(const std::string& name) {
  thread_ = std::thread([this] { loop_.Run(); });
  pthread_setname_np(thread_.native_handle(), name.c_str());
}

void LoopThread::Stop() {
  if (!thread_.joinable()) return;
  loop_.Stop();
  thread_.join();
}
}  // namespace holdfast
