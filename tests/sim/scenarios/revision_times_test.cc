#include "core/api/history/history.pb.h"
#include "tests/sim/scenarios/story.h"

namespace holdfast::sim {
namespace {
class RevisionTimesTest : public Story {
 protected:
  // Puts a key at each member. Each change must have the true time, and be found by a time ago.
  void ExpectTrueTimes() {
    for (std::size_t index = 0; index < cluster().size(); ++index) {
      Pass(5s);
      const Duration before = cluster().scheduler.wall_time();
      ASSERT_TRUE(Put(index, "k", "v").ok());
      holdfastpb::ListChangesRequest list;
      list.set_key("k");
      const auto page = Call<holdfastpb::ListChangesResponse>(index, Method::kListChanges, list);
      const holdfastpb::ListChangesResponse::Change& change = page.value().changes(0);
      EXPECT_LT(std::chrono::abs(Duration(change.time()) - before), 1s);

      holdfastpb::RevisionAtRequest at;
      at.set_key("k");
      at.set_ago(true);
      at.set_time(Duration(2s).count());
      const auto found = Call<holdfastpb::RevisionAtResponse>(index, Method::kRevisionAt, at);
      EXPECT_EQ(found.value().revision(), change.kv().mod_revision() - 1);
    }
  }
};

TEST_F(RevisionTimesTest, AClockThatIsFarOffIsOutvoted) {
  Begin(3);
  for (const Duration offset : std::initializer_list<Duration>{24h * 365, -24h, 0s}) {
    host(0).wall_clock_offset = offset;
    ASSERT_TRUE(Put(0, "k", "v").ok());  // Before any ping has shown the jump.
    ExpectTrueTimes();
  }
}
}  // namespace
}  // namespace holdfast::sim
