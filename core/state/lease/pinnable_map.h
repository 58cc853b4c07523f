#pragma once
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/base/check.h"

namespace holdfast {
// An ordered map that can be read in slices as it was at one moment, while it goes on changing.
// Nothing is copied in advance: a row is saved only if it changes before a reader has come to it.
template <typename Key, typename Value>
class PinnableMap {
  struct Shared;

 public:
  using Rows = std::map<Key, Value>;
  // What a reader wants of a row.
  struct Image {
    std::string bytes;
    std::size_t work = 0;  // What it took to make, beyond those bytes.
  };
  using MakeImage = Image (*)(Key, const Value&);

  // It stays valid after the map has been replaced or destroyed. It holds at most one image of each
  // row that it has yet to visit.
  class Reader {
   public:
    Reader(const PinnableMap& map, MakeImage make) : shared_(map.shared_), make_(make) {
      shared_->readers.push_back(this);
    }
    ~Reader() { Release(); }
    Reader(const Reader&) = delete;
    Reader& operator=(const Reader&) = delete;

    // Visits the key and the image of each next row, for about `size` bytes of work. Returns false
    // if there was nothing left to do.
    template <typename Visit>
    bool Step(std::size_t size, const Visit& visit) {
      if (!shared_) return false;
      const Rows& rows = shared_->rows;
      auto live = last_ ? rows.upper_bound(*last_) : rows.begin();
      std::size_t spent = 0;
      for (; live != rows.end() || !saved_.empty(); spent += kRowWork) {
        if (spent > size) return true;
        std::optional<Image> image;
        if (!saved_.empty() && (live == rows.end() || saved_.begin()->first <= live->first)) {
          last_ = saved_.begin()->first;
          image = std::move(saved_.begin()->second);
          saved_.erase(saved_.begin());
        } else {
          last_ = live->first;
          image = make_(live->first, live->second);
        }
        if (live != rows.end() && live->first == *last_) ++live;
        if (!image) continue;
        spent += image->bytes.size() + image->work;
        visit(*last_, image->bytes);
      }
      Release();
      return spent > 0;
    }

   private:
    friend class PinnableMap;
    static constexpr std::size_t kRowWork = 128;

    // `value` is null if there is no such row.
    void Save(Key key, const Value* value) {
      if (last_ && key <= *last_) return;
      const auto [saved, first] = saved_.try_emplace(key);
      if (first && value != nullptr) saved->second = make_(key, *value);
    }
    // Rows that come and go must not pile up here.
    void ForgetIfNew(Key key) {
      const auto saved = saved_.find(key);
      if (saved != saved_.end() && !saved->second) saved_.erase(saved);
    }
    void Release() {
      if (shared_) std::erase(std::exchange(shared_, nullptr)->readers, this);
    }

    std::shared_ptr<Shared> shared_;
    MakeImage make_;
    std::optional<Key> last_;
    std::map<Key, std::optional<Image>> saved_;  // No image for a row that was added later.
  };

  PinnableMap() = default;
  PinnableMap(PinnableMap&&) noexcept = default;
  PinnableMap& operator=(PinnableMap&&) noexcept = default;

  [[nodiscard]] const Rows& all() const { return shared_->rows; }
  [[nodiscard]] const Value* Find(Key key) const {
    const auto found = all().find(key);
    return found != all().end() ? &found->second : nullptr;
  }
  // The row for a change, or null. The change must be over before a reader is made.
  Value* Edit(Key key) {
    const auto found = shared_->rows.find(key);
    if (found == shared_->rows.end()) return nullptr;
    for (Reader* reader : shared_->readers) reader->Save(key, &found->second);
    return &found->second;
  }
  // The key must be free.
  Value& Add(Key key, Value value) {
    for (Reader* reader : shared_->readers) reader->Save(key, nullptr);
    const auto [row, added] = shared_->rows.emplace(key, std::move(value));
    HOLDFAST_CHECK(added);
    return row->second;
  }
  // The row must exist.
  Value Remove(Key key) {
    auto row = shared_->rows.extract(key);
    HOLDFAST_CHECK(!row.empty());
    for (Reader* reader : shared_->readers) {
      reader->Save(key, &row.mapped());
      reader->ForgetIfNew(key);
    }
    return std::move(row.mapped());
  }

 private:
  struct Shared {
    Rows rows;
    std::vector<Reader*> readers;
  };

  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};
}  // namespace holdfast
