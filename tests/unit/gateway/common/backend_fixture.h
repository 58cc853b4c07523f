#pragma once
#include <gtest/gtest.h>

#include <string>
#include <string_view>
#include <vector>

#include "gateway/common/backend.h"

namespace holdfast::gateway {
class BackendFixture : public testing::Test, private Service {
 protected:
  // The messages, and then any error, that come of feeding `input` in pieces.
  template <typename Codec>
  static std::vector<std::string> Feed(Codec codec, std::string_view input, std::size_t piece) {
    std::vector<std::string> out;
    for (std::size_t start = 0; start < input.size(); start += piece) {
      for (std::string_view rest = input.substr(start, piece); !rest.empty();) {
        const auto next = codec.Next(rest);
        if (!next.ok()) return out.push_back(next.error().message), out;
        if (*next) out.push_back(**next);
      }
    }
    return out;
  }

  void Serve(CallPtr) override {}

  Loop loop_;
  GatewayOptions options_;
  Counters counters_;
  const Backend backend_{loop_, *this, options_, counters_};
};
}  // namespace holdfast::gateway
