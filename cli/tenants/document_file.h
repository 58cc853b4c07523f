#pragma once
#include <string>

#include "core/api/tenant.pb.h"
#include "core/base/result.h"

// The file of `tenant export` and `tenant apply`.
namespace holdfast::cli {
// Adds the tenants of a file in YAML or JSON. An error names the file and the line.
Status ReadTenantFile(const std::string& path, holdfastpb::TenantApplyRequest& request);
// Leaves out what is off, unlimited or empty.
std::string TenantsYaml(const holdfastpb::TenantExportResponse& exported);
// A size that reads back exactly: "100MiB", or else the number of bytes.
std::string ExactSize(std::int64_t bytes);
}  // namespace holdfast::cli
