// Preloaded, it makes up host names: one.test is 127.0.0.1, two.test is 127.0.0.2 and then
// 127.0.0.1, and the lookup of hangs.test never ends.
#include <dlfcn.h>
#include <netdb.h>
#include <unistd.h>

#include <cstring>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved.
extern "C" int getaddrinfo(const char* name, const char* service, const addrinfo* hints,
                           addrinfo** found) {
  const auto real = reinterpret_cast<decltype(&getaddrinfo)>(dlsym(RTLD_NEXT, "getaddrinfo"));
  const auto is = [name](const char* known) {
    return name != nullptr && std::strcmp(name, known) == 0;
  };
  while (is("hangs.test")) pause();
  if (!is("two.test")) return real(is("one.test") ? "127.0.0.1" : name, service, hints, found);
  if (const int error = real("127.0.0.2", service, hints, found); error != 0) return error;
  while (*found != nullptr) found = &(*found)->ai_next;
  return real("127.0.0.1", service, hints, found);
}
