#include "gateway/v1/bodies/json.h"

#include <gtest/gtest.h>

namespace holdfast::gateway {
namespace {
TEST(LeaseIdTest, ANegativeIdHasTwoSpellings) {
  EXPECT_EQ(LeaseText(LeaseId{-10}), "-a");
  EXPECT_EQ(ParseLease("-a"), LeaseId{-10});
  EXPECT_EQ(ParseLease("FFFFFFFFFFFFFFF6"), LeaseId{-10});
}

TEST(TxnTest, AMistakeIsRefusedWithItsPlace) {
  for (const auto& [json, error] :
       std::initializer_list<std::pair<std::string_view, std::string_view>>{
           {R"({"if":[{"key":"a"}]})", "in if[0]: a condition needs exactly one of"},
           {R"({"if":[{"key":"a","value":null}]})", "in if[0]: a condition needs exactly one of"},
           {R"({"if":[{"key":"a","version":1,"op":">="}]})", R"(in if[0]: "op" must be)"},
           {R"({"if":[{"key":"a","exists":true}],"if":[]})",
            "an object in the body has the same field twice"},
           {R"({"then":[{"put":{"key":"a","valu":"1"}}]})",
            R"(in then[0].put: unknown field "valu")"},
           {R"({"then":[{"put":{"key":"a","value":"","lease":10}}]})",
            R"(in then[0].put: "lease" must be)"},
           {R"({"else":[{"txn":{"then":[{}]}}]})", "in else[0].txn.then[0]: an operation needs"},
       }) {
    const std::string message = ParseTxn(json).error().message;
    EXPECT_TRUE(message.starts_with(error)) << message;
  }
}
}  // namespace
}  // namespace holdfast::gateway
