// A snapshot of etcd. The input is its pages, behind meta pages with good checksums.
#include "core/state/etcd/snapshot.h"
#include "tests/fuzz/target.h"
#include "tests/unit/core/state/etcd/bolt_builder.h"

namespace holdfast::fuzz {
namespace {
void ReadAsEtcdSnapshot(std::string bytes, std::int64_t jump) {
  etcd::BytesFile file(std::move(bytes));
  HOLDFAST_CHECK(etcd::CheckHash(file).ok());
  const Result<etcd::BoltFile> bolt = etcd::BoltFile::Open(file, "it");
  if (!bolt.ok()) return;
  etcd::State state(*bolt);
  if (!state.Load(jump).ok()) return;
  StateBuilder builder;
  HOLDFAST_CHECK(state.Write(256, [&](std::string_view chunk) { return builder.Add(chunk); }).ok());
  HOLDFAST_CHECK(builder.Finish().ok());
}

void FuzzEtcdSnapshot(std::string_view input) {
  ReadAsEtcdSnapshot(std::string(input), 0);
  for (const std::int64_t jump : {0, 5})
    ReadAsEtcdSnapshot(etcd::WithMetaPages(std::string(input)), jump);
}

Texts EtcdSnapshotSeeds() {
  using namespace etcd;
  authpb::User user;
  user.set_name("ann");
  user.set_password("$2a$" + std::string(56, '0'));
  user.add_roles("shop");
  authpb::Role role;
  role.set_name("shop");
  role.add_keypermission()->set_key("a");
  const std::string pages =
      TreePages({{"key",
                  {PutAt(2, "a", "1"), PutAt(3, "a", "2", 7), PutAt(4, "b", "3", 8),
                   DeleteAt(5, "b"), PutAt(6, "c", "4", 7)}},
                 {"meta", {{"scheduledCompactRev", RevisionBytes(4)}, {"storageVersion", "3.6.0"}}},
                 {"lease", {{"7", "\x08\x07\x10\x64\x18\x05"}}},
                 {"alarm", {{"\x08\x01\x10\x02", ""}}},
                 {"auth", {{"authEnabled", "\1"}, {"authRevision", "\5"}}},
                 {"authUsers", {{"ann", user.SerializeAsString()}}},
                 {"authRoles", {{"shop", role.SerializeAsString()}}}});
  return {pages, TreePages({}), WithMetaPages(pages)};
}

const Target etcd_snapshot("etcd_snapshot", FuzzEtcdSnapshot, EtcdSnapshotSeeds);
}  // namespace
}  // namespace holdfast::fuzz
