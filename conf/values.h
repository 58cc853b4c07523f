#pragma once
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "conf/setting.h"
#include "core/base/instant.h"
#include "core/base/result.h"
#include "core/base/url.h"

// Reads a command's settings. A flag beats a variable, which beats the file named by --config-file,
// which beats the default. Every value is checked as it is read, and an error says where it stood.
//
// The reader is our own because etcd's flags follow Go's rules (one dash or two, switches that take
// only `=value`), and because flags are only one of three sources for the same table.
namespace holdfast::conf {
class Values {
 public:
  explicit Values(Table table) : table_(std::move(table)) {}

  // `name` must be in the table, and of the kind that is asked for.
  [[nodiscard]] bool Given(std::string_view name) const;
  // Whether `name` is given, and by a stronger source than any that gives `other`.
  [[nodiscard]] bool Outranks(std::string_view name, std::string_view other) const;
  [[nodiscard]] bool Switch(std::string_view name) const;
  [[nodiscard]] std::string Text(std::string_view name) const;
  [[nodiscard]] std::int64_t Number(std::string_view name) const;  // Or bytes.
  [[nodiscard]] std::size_t ChoiceIndex(std::string_view name) const;
  [[nodiscard]] Duration Time(std::string_view name) const;
  [[nodiscard]] std::vector<std::string> List(std::string_view name) const;
  // `tls` decides the scheme of a bare host:port.
  [[nodiscard]] std::vector<Url> Urls(std::string_view name, bool tls = false) const;

  [[nodiscard]] const Table& table() const { return table_; }
  // The words that are not flags, and how many of them stood before a `--`.
  [[nodiscard]] const std::vector<std::string>& words() const { return words_; }
  [[nodiscard]] std::size_t words_before_dashes() const { return words_before_dashes_; }
  // Lines for the log: settings that were ignored or overridden, and unknown variables.
  [[nodiscard]] const std::vector<std::string>& notes() const { return notes_; }

 private:
  friend class Reader;
  [[nodiscard]] const Setting& Lookup(std::string_view name) const;

  Table table_;
  struct Entry {
    std::vector<std::string> items;
    std::string origin;
    std::size_t order = 0;  // Sources are read strongest first.
  };
  std::map<std::string_view, Entry> given_;
  std::vector<std::string> words_;
  std::size_t words_before_dashes_ = 0;
  std::vector<std::string> notes_;
};

struct Sources {
  std::vector<std::string> arguments;
  std::map<std::string, std::string> environment;
  // With "HOLDFAST_", the variable HOLDFAST_DATA_DIR sets --data-dir. The first prefix wins.
  std::vector<std::string> prefixes;
};

// Every error has Code::kInvalidArgument.
Result<Values> Read(Table table, const Sources& sources);
}  // namespace holdfast::conf
