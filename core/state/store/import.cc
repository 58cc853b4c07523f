#include "core/state/store/import.h"

#include "core/base/checksum.h"

namespace holdfast {
ImportedKeys::ImportedKeys(Revision base) {
  MvccStore::Summary summary;
  summary.revision = base;
  summary.compact_revisions.Raise({}, base);
  keys_ = std::make_shared<MvccStore>(std::move(summary));
}

bool ImportedKeys::Fits(const Record& record, std::string_view previous) const {
  const Record::Fields fields = record.fields();
  return fields.key > previous && fields.version > 0 && fields.create_revision > Revision() &&
         fields.create_revision <= fields.mod_revision && fields.mod_revision <= keys_->revision();
}

void ImportedKeys::Add(RecordPtr record) {
  HOLDFAST_CHECK(keys_->Restore(record));
  if (record->lease() != kNoLease) leased_.push_back(record.get());
  records_->push_back(std::move(record));
}

std::string_view ImportedKeys::last_key() const {
  return records_->empty() ? std::string_view() : records_->back()->key();
}

void PartialStep::Add(std::string_view part) {
  parts_.emplace_back(part);
  bytes_ += part.size();
  digest_ = Checksum(part, digest_);
}

std::string Import::Encode() const {
  std::string out;
  AppendFixed(out, run);
  AppendFixed(out, source);
  AppendVarint(out, follows);
  AppendFixed(out, Raw(base));
  AppendVarint(out, copy.has_value());
  for (const std::set<std::string>* names : {&users, &roles}) {
    AppendVarint(out, names->size());
    for (const std::string& name : *names) AppendSized(out, name);
  }
  return out;
}

std::optional<Import> Import::Decode(std::string_view encoded) {
  ByteReader reader(encoded);
  Import decoded;
  decoded.run = reader.Fixed<std::uint64_t>();
  decoded.source = reader.Fixed<std::uint64_t>();
  decoded.follows = reader.Varint() != 0;
  decoded.base = Revision(reader.Fixed<std::int64_t>());
  if (decoded.base < Revision(1)) return std::nullopt;
  if (reader.Varint() != 0) decoded.copy.emplace(decoded.base);
  for (std::set<std::string>* names : {&decoded.users, &decoded.roles}) {
    for (std::uint64_t left = reader.Varint(); left > 0 && reader.ok(); --left) {
      names->emplace(reader.Sized());
    }
  }
  if (!reader.ok() || !reader.empty()) return std::nullopt;
  return decoded;
}

std::uint64_t Import::digest() const {
  std::string all = Encode();
  AppendFixed(all, partial_step.digest());
  if (copy) AppendFixed(all, copy->keys()->digest());
  return Checksum(all);
}

std::int64_t Import::bytes() const {
  return static_cast<std::int64_t>(partial_step.bytes()) +
         (copy ? copy->keys()->tree().totals().held : 0);
}

ImportedKeysIterator::ImportedKeysIterator(const std::optional<Import>& importing,
                                           std::shared_ptr<const MvccStore> keys)
    : keys_(std::move(keys)) {
  if (!importing || !importing->copy) return;
  records_ = importing->copy->records();
  end_ = records_->size();
}

bool ImportedKeysIterator::Step(std::size_t size, absl::FunctionRef<void(const Record&)> visit) {
  std::size_t spent = 0;
  for (; next_ < end_ && spent <= size; ++next_) {
    const Record& record = *(*records_)[next_];
    if (!keys_->VerifyChecksum(record)) break;
    spent += record.encoded().size();
    visit(record);
  }
  return spent > 0;
}
}  // namespace holdfast
