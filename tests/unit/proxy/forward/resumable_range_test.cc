#include "proxy/forward/resumable_range.h"

#include <gtest/gtest.h>

#include "core/api/etcd/kv.pb.h"
#include "core/api/local_call.h"
#include "core/api/wire.h"

namespace holdfast::proxy {
namespace {
// One record for each letter.
std::string Records(std::string_view letters) {
  std::string out;
  for (const char letter : letters) wire::AppendBytes(out, 2, std::string(3, letter));
  return out;
}

class ResumableRangeTest : public testing::Test {
 protected:
  // The first part of an answer of `total` records, from a member whose id sets its header's size.
  Status Begin(std::uint64_t member, std::size_t total, std::string_view letters) {
    std::string header;
    wire::AppendHeader(header, {ClusterId{1}, MemberId{member}, Revision(7), Term(2)});
    if (first_header_.empty()) first_header_ = header;
    return answer_.Begin(header.size() + total * Records("a").size(),
                         SharedBytes(header + Records(letters)));
  }
  Status Continue(std::string part) { return answer_.Continue(SharedBytes(std::move(part))); }

  std::string first_header_;
  std::string got_;
  std::size_t announced_ = 0;
  LocalCall client_{InfoFor(Method::kRange, WithToken("")),
                    "\n\x01k",
                    {.message = [this](std::string_view part) { got_ += part; },
                     .announce = [this](std::size_t size) { announced_ += size; }}};
  ResumableRange answer_{client_};
};

TEST_F(ResumableRangeTest, LaterAttemptsAddOnlyWhatIsMissingHoweverTheyAreCut) {
  ASSERT_TRUE(Begin(1, 6, "ab").ok());
  ASSERT_TRUE(Continue(Records("c")).ok());
  etcdserverpb::RangeRequest again;
  ASSERT_TRUE(again.ParseFromString(answer_.Request()));
  EXPECT_EQ(again.ShortDebugString(), R"(key: "k" revision: 7)");

  ASSERT_TRUE(Begin(1'000'000, 6, "a").ok());
  ASSERT_TRUE(Begin(1'000, 6, "ab").ok());
  ASSERT_TRUE(Continue(Records("cde")).ok());
  EXPECT_FALSE(answer_.whole());
  ASSERT_TRUE(Continue(Records("f")).ok());
  EXPECT_TRUE(answer_.whole());
  EXPECT_EQ(got_, first_header_ + Records("abcdef"));
  EXPECT_EQ(announced_, got_.size());
}

TEST_F(ResumableRangeTest, NothingOfAnotherAnswerReachesTheClient) {
  ASSERT_TRUE(Begin(1, 4, "ab").ok());
  EXPECT_FALSE(Continue(Records("cde")).ok());
  EXPECT_FALSE(Begin(2, 5, "abc").ok());
  EXPECT_FALSE(Begin(2, 4, "axc").ok());
  EXPECT_FALSE(Begin(2, 1, "ab").ok());
  EXPECT_FALSE(answer_.Begin(100, {}).ok());
  ASSERT_TRUE(Begin(2, 4, "ab").ok());
  EXPECT_FALSE(Continue(Records("c").substr(0, 3)).ok());
  EXPECT_EQ(got_, first_header_ + Records("ab"));
}
}  // namespace
}  // namespace holdfast::proxy
