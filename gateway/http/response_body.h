#pragma once
#include <string>
#include <string_view>

#include "gateway/http/exchange.h"

namespace holdfast::gateway {
// A 200 response that is made a slice at a time. It goes whole, with its length, unless it passes
// 512 KiB. Until then the request may still be answered in another way.
class ResponseBody {
 public:
  // `type` is a constant.
  ResponseBody(Exchange& exchange, std::string_view type) : exchange_(exchange), type_(type) {}

  // What has not been sent yet, to append to.
  [[nodiscard]] std::string& text() { return text_; }
  // Whether there is enough text to be worth sending.
  [[nodiscard]] bool full() const;
  // Sends the text, if it is full().
  void Flush();
  void End();
  // Ends a body that has begun. Its JSON is left unclosed, which no parser accepts, and `error`
  // follows on a line of its own.
  void EndWithError(std::string_view error);

  // Whether the status has been sent.
  [[nodiscard]] bool begun() const { return begun_; }

 private:
  Exchange& exchange_;
  std::string_view type_;
  std::string text_;
  bool begun_ = false;
};
}  // namespace holdfast::gateway
