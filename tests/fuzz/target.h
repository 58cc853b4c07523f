#pragma once
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/api/methods.h"
#include "core/base/check.h"

// What a fuzz target is made of. A target states its invariants with HOLDFAST_CHECK.
namespace holdfast::fuzz {
using Texts = std::vector<std::string>;

// Define one at namespace scope, and the program has it.
class Target {
 public:
  // `seeds` makes well-formed inputs for the fuzzer to start from.
  Target(std::string_view name, void (*run)(std::string_view input), Texts (*seeds)());
};

// An input is often several messages, with a mark between them that mutations seldom destroy.
std::string Join(const Texts& parts);
// Each part is a copy, so that reading past its end is noticed. There is always at least one.
Texts Split(std::string_view input);
// Takes the first byte, or zero, as a choice.
std::uint8_t TakeByte(std::string_view& input);

// A request from protobuf's text format.
std::string Encode(Method method, const std::string& text);
// Whether protobuf's own parser takes it.
bool Parses(const google::protobuf::Descriptor& type, std::string_view wire);
// Whether Boost.JSON does.
bool IsJson(std::string_view text);

// A request for many methods, in an order in which most succeed. The last ones turn auth on.
struct Sample {
  Method method;
  std::string wire;
};
const std::vector<Sample>& Samples();

// A path in this run's own folder.
std::string ScratchPath(std::string_view name);
}  // namespace holdfast::fuzz
