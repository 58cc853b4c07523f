// The framing of peer links.
#include "core/base/bytes.h"
#include "core/runtime/peer_frames.h"
#include "tests/fuzz/target.h"

namespace holdfast::fuzz {
namespace {
// The frames that are found in input that comes `step` bytes at a time, then any error.
Texts ReadInSteps(std::string_view input, std::size_t step, ClusterId cluster) {
  Texts found;
  FrameSink intake{[&](std::string frame) { found.push_back(std::move(frame)); },
                   [&] { return cluster; }};
  {
    FrameReader reader(intake);
    Status status;
    for (std::size_t start = 0; start < input.size() && status.ok(); start += step) {
      status = reader.Read(std::string(input.substr(start, step)));
    }
    // The wording of a wrong greeting depends on how much of it was seen.
    if (!status.ok()) found.push_back(reader.greeted() ? status.error().message : "no greeting");
  }
  HOLDFAST_CHECK(intake.large_bytes == 0);
  return found;
}

void FuzzFrames(std::string_view input) {
  const std::size_t step = 1 + TakeByte(input);
  const ClusterId cluster{TakeByte(input)};
  HOLDFAST_CHECK(ReadInSteps(input, step, cluster) == ReadInSteps(input, input.size(), cluster));
}

const Target frames("peer_framing", FuzzFrames, [] {
  std::string input = "\2\7" + std::string(kPeerGreeting);
  for (const std::uint32_t size : {9, 0, 300'000}) {
    AppendFixed(input, size);
    if (size > 0) AppendFixed(input += '\1', ClusterId{7});
  }
  return Texts{input};
});
}  // namespace
}  // namespace holdfast::fuzz
