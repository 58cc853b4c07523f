#pragma once
#include <optional>
#include <string>
#include <vector>

#include "conf/values.h"
#include "tls/context.h"

namespace holdfast::cli {
// The files that --tls DIR/NAME stands for. Empty without that flag.
tls::Options FromOneFlag(const conf::Values& values);
// Sets `field` to the flag's value, unless that is empty.
void Override(std::string& field, const conf::Values& values, const std::string& flag);

// How a proxy or a client command dials. `tls` is empty if no endpoint uses it.
struct DialPlan {
  std::vector<Url> endpoints;
  std::optional<tls::Options> tls;
};
DialPlan PlanDialling(const conf::Values& values);
}  // namespace holdfast::cli
