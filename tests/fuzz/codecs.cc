// The gateway's codecs, apart from any connection.
#include "core/api/errors.h"
#include "core/base/text.h"
#include "gateway/common/base64.h"
#include "gateway/grpc/framing.h"
#include "gateway/json/splitter.h"
#include "gateway/json/transcode.h"
#include "tests/fuzz/target.h"

namespace holdfast::fuzz {
namespace {
using namespace gateway;
using namespace std::string_literals;

struct SmallBackend : Service {
  SmallBackend() { options.max_request_bytes = 0; }
  void Serve(CallPtr call) override { call->Finish(errors::kStopped); }

  Loop loop;
  GatewayOptions options;
  Counters counters;
  Backend backend{loop, *this, options, counters};
};

const Backend& SharedBackend() {
  static const SmallBackend shared;
  return shared.backend;
}

// The messages that a reader finds in input that comes `step` bytes at a time, then any error.
template <typename Reader>
Texts ReadInSteps(Reader reader, std::string_view input, std::size_t step) {
  Texts found;
  for (std::size_t start = 0; start < input.size(); start += step) {
    const std::string copy(input.substr(start, step));
    for (std::string_view piece = copy; !piece.empty();) {
      const auto next = reader.Next(piece);
      if (!next.ok()) {
        found.push_back(next.error().message);
        return found;
      }
      if (const auto& message = *next) found.push_back(*message);
    }
  }
  return found;
}

std::string Framed(std::string_view message) {
  const FramePrefix prefix = PrefixFor(message.size());
  return std::string(prefix.data(), prefix.size()).append(message);
}

void FuzzFraming(std::string_view input) {
  const Backend& backend = SharedBackend();
  const std::size_t step = 1 + TakeByte(input);
  const Texts whole = ReadInSteps(Deframer(backend, true), input, input.size());
  HOLDFAST_CHECK(whole == ReadInSteps(Deframer(backend, true), input, step));
  std::string again;
  for (const std::string& message : whole) {
    HOLDFAST_CHECK(message.size() <= backend.max_message_bytes());
    again += Framed(message);
  }
  HOLDFAST_CHECK(whole == ReadInSteps(Deframer(backend, false), again, again.size()));
  HOLDFAST_CHECK(backend.counters.buffered_bytes == 0);
}

const Target framing("grpc_framing", FuzzFraming, [] {
  std::string zipped =
      Framed("\x1f\x8b\x08\0\0\0\0\0\x02\x03\x4b\x04\0\x43\xbe\xb7\xe8\x01\0\0\0"s);
  zipped[0] = 1;
  return Texts{"\2" + Framed("one") + Framed("") + Framed("three"), "\6" + zipped};
});

// An input begins with three choices: a method, its request or its response, and a dialect.
struct Shape {
  explicit Shape(std::string_view& input)
      : method(AllMethods()[TakeByte(input) % AllMethods().size()]),
        type(TakeByte(input) % 2 == 0 ? *method.request() : *method.response()),
        dialect(TakeByte(input) % 2 == 0 ? Dialect::kEtcd : Dialect::kV1) {}

  static std::string For(Method method, Dialect dialect) {
    return {static_cast<char>(method), 0, static_cast<char>(dialect)};
  }

  const MethodInfo& method;
  const google::protobuf::Descriptor& type;
  Dialect dialect;
};

// What we print is JSON, and reading it back changes nothing more.
void CheckPrinting(const Shape& shape, std::string_view wire) {
  std::string json;
  if (!WireToJson(shape.type, wire, shape.dialect, json)) return;
  HOLDFAST_CHECK(IsJson(json));
  const Result<std::string> read = JsonToWire(shape.type, json, shape.dialect);
  if (!read.ok()) return;  // Two members of a oneof, say.
  HOLDFAST_CHECK(WireToJson(shape.type, *read, shape.dialect, json = ""));
  std::string again;
  HOLDFAST_CHECK(WireToJson(shape.type, JsonToWire(shape.type, json, shape.dialect).value(),
                            shape.dialect, again));
  HOLDFAST_CHECK(again == json);
}

void FuzzJsonToWire(std::string_view input) {
  const Shape shape(input);
  HOLDFAST_CHECK(ReadInSteps(JsonSplitter(SharedBackend()), input, input.size()) ==
                 ReadInSteps(JsonSplitter(SharedBackend()), input, 3));
  const Result<std::string> wire = JsonToWire(shape.type, input, shape.dialect);
  if (!wire.ok()) return HOLDFAST_CHECK(!wire.error().message.empty());
  constexpr std::size_t kTooShortToNestDeeply = 200;
  HOLDFAST_CHECK(wire->size() > kTooShortToNestDeeply || Parses(shape.type, *wire));
  CheckPrinting(shape, *wire);
}

const Target json_to_wire("json_to_wire", FuzzJsonToWire, [] {
  Texts seeds;
  for (const Dialect dialect : {Dialect::kEtcd, Dialect::kV1}) {
    for (const auto& [method, wire] : Samples()) {
      WireToJson(*InfoOf(method).request(), wire, dialect,
                 seeds.emplace_back(Shape::For(method, dialect)));
    }
  }
  return seeds;
});

void FuzzWireToJson(std::string_view input) {
  const Shape shape(input);
  CheckPrinting(shape, input);
}

const Target wire_to_json("wire_to_json", FuzzWireToJson, [] {
  Texts seeds;
  for (const auto& [method, wire] : Samples()) {
    seeds.push_back(Shape::For(method, Dialect::kV1) + wire);
  }
  return seeds;
});

void FuzzText(std::string_view input) {
  std::string encoded;
  AppendBase64(encoded, input);
  HOLDFAST_CHECK(DecodeBase64(encoded) == input);
  HOLDFAST_CHECK(PercentDecoded(PercentEncoded(input)) == input);
  HOLDFAST_CHECK(DecodeBase64(input).value_or("").size() <= input.size());
  HOLDFAST_CHECK(PercentDecoded(input).value_or("").size() <= input.size());
  std::string quoted;
  AppendJsonString(quoted, input);
  HOLDFAST_CHECK(IsUtf8(quoted) && IsJson(quoted));
}

const Target text("text", FuzzText, [] {
  return Texts{"YS8x-_==", "a%2Fb%", "\"é\\\xf0\x9f\x94\x91"};
});
}  // namespace
}  // namespace holdfast::fuzz
