#include "core/api/record.h"

#include <gtest/gtest.h>

#include "core/api/etcd/key_value.pb.h"

namespace holdfast {
TEST(RecordTest, EncodesAsProtobufWould) {
  mvccpb::KeyValue expected;
  expected.set_key("key");
  expected.set_value(std::string(300, 'v'));
  expected.set_create_revision(2);
  expected.set_mod_revision(1000);
  expected.set_version(3);
  expected.set_lease(-5);
  const RecordPtr record = Record::Decode(expected.SerializeAsString());
  EXPECT_EQ(record->encoded(), expected.SerializeAsString());
  EXPECT_EQ(record->key(), "key");
  EXPECT_EQ(record->value(), expected.value());
  EXPECT_EQ(record->lease(), LeaseId{-5});
}

TEST(RecordTest, RefusesACutOffEncoding) { EXPECT_EQ(Record::Decode("\x0a\x05key"), nullptr); }
}  // namespace holdfast
