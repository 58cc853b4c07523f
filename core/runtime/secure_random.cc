#include "core/runtime/secure_random.h"

#include <openssl/rand.h>

#include "core/base/bytes.h"
#include "core/base/check.h"

namespace holdfast {
std::string SecureRandomBytes(std::size_t size) {
  std::string bytes(size, '\0');
  HOLDFAST_CHECK(
      RAND_bytes(reinterpret_cast<unsigned char*>(bytes.data()), static_cast<int>(size)) == 1);
  return bytes;
}

std::uint64_t SecureRandomId() {
  const std::string bytes = SecureRandomBytes(sizeof(std::uint64_t));
  return ByteReader(bytes).Fixed<std::uint64_t>() | 1;
}
}  // namespace holdfast
