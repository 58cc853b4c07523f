#pragma once
#include <bit>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace holdfast {
// Immutable bytes that are cheap to copy and to slice, and safe to share between threads.
class SharedBytes {
 public:
  SharedBytes() = default;
  explicit SharedBytes(std::string bytes)
      : SharedBytes(std::make_shared<const std::string>(std::move(bytes))) {}
  // `owner` keeps the bytes alive and unchanged. Any thread may be the one to release it.
  SharedBytes(std::shared_ptr<const void> owner, std::string_view bytes)
      : owner_(std::move(owner)), view_(bytes) {}

  // `part` must lie inside view(). It keeps the whole alive.
  [[nodiscard]] SharedBytes Slice(std::string_view part) const {
    SharedBytes slice = *this;
    slice.view_ = part;
    return slice;
  }
  [[nodiscard]] std::string_view view() const { return view_; }
  [[nodiscard]] std::size_t size() const { return view_.size(); }

 private:
  explicit SharedBytes(const std::shared_ptr<const std::string>& bytes)
      : owner_(bytes), view_(*bytes) {}

  std::shared_ptr<const void> owner_;
  std::string_view view_;
};

// The number formats of our files and messages: protobuf's varints, and little-endian words.
static_assert(std::endian::native == std::endian::little);

constexpr std::size_t VarintSize(std::uint64_t number) {
  return static_cast<std::size_t>((std::bit_width(number | 1) + 6) / 7);
}

inline void AppendVarint(std::string& out, std::uint64_t number) {
  for (; number >= 0x80; number >>= 7) out.push_back(static_cast<char>(number | 0x80));
  out.push_back(static_cast<char>(number));
}

template <typename Word>
void AppendFixed(std::string& out, Word word) {
  out.append(reinterpret_cast<const char*>(&word), sizeof word);
}

// The length as a varint, then the bytes.
inline void AppendSized(std::string& out, std::string_view bytes) {
  AppendVarint(out, bytes.size());
  out.append(bytes);
}

// Reads what the functions above wrote. Past the end it gives zeros and clears ok(), so a caller
// can read a whole structure and check once.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  std::uint64_t Varint() {
    std::uint64_t number = 0;
    for (int shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
      const auto byte = static_cast<std::uint8_t>(rest_.front());
      rest_.remove_prefix(1);
      number |= static_cast<std::uint64_t>(byte & 0x7f) << shift;
      if (byte < 0x80) return number;
    }
    Fail();
    return 0;
  }
  template <typename Word>
  Word Fixed() {
    Word word{};
    const std::string_view bytes = Take(sizeof word);
    if (!bytes.empty()) std::memcpy(&word, bytes.data(), sizeof word);
    return word;
  }
  std::string_view Take(std::uint64_t size) {
    if (size > rest_.size()) {
      Fail();
      return {};
    }
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }
  std::string_view Sized() { return Take(Varint()); }
  void Fail() {
    ok_ = false;
    rest_ = {};
  }

  [[nodiscard]] bool ok() const { return ok_; }
  [[nodiscard]] bool empty() const { return rest_.empty(); }
  [[nodiscard]] std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
  bool ok_ = true;
};
}  // namespace holdfast
