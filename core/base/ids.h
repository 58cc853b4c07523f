#pragma once
#include <compare>
#include <cstdint>

namespace holdfast {
// Names. Zero means "none". `Raw` gives the number for the wire.
enum class MemberId : std::uint64_t {};
enum class ClusterId : std::uint64_t {};
enum class LeaseId : std::int64_t {};

constexpr MemberId kNoMember{};
constexpr LeaseId kNoLease{};

constexpr std::uint64_t Raw(MemberId id) { return static_cast<std::uint64_t>(id); }
constexpr std::uint64_t Raw(ClusterId id) { return static_cast<std::uint64_t>(id); }
constexpr std::int64_t Raw(LeaseId id) { return static_cast<std::int64_t>(id); }

// A position in a sequence. Positions in different sequences do not mix.
template <typename Tag, typename Number>
class Position {
 public:
  constexpr Position() = default;
  constexpr explicit Position(Number number) : number_(number) {}

  constexpr auto operator<=>(const Position&) const = default;
  constexpr Position operator+(Number steps) const { return Position(number_ + steps); }
  constexpr Position operator-(Number steps) const { return Position(number_ - steps); }
  constexpr Number operator-(Position other) const { return number_ - other.number_; }
  constexpr Position& operator++() {
    ++number_;
    return *this;
  }
  friend constexpr Number Raw(Position position) { return position.number_; }

 private:
  Number number_ = 0;
};

using Term = Position<struct TermTag, std::uint64_t>;
using LogIndex = Position<struct LogIndexTag, std::uint64_t>;
using Revision = Position<struct RevisionTag, std::int64_t>;
}  // namespace holdfast
