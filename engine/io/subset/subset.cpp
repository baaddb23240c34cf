#include "gpuferry/subset.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "engine/io/array/spill.hpp"
#include "engine/io/arrow/arrow_table.hpp"
#include "engine/io/file/opened_files.hpp"
#include "engine/io/subset/subset_array.hpp"
#include "engine/io/subset/subset_dataset.hpp"
#include "engine/io/table/dataset_source.hpp"
#include "engine/pipeline/ring_writer.hpp"
#include "engine/pipeline/tuning.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry {
namespace detail {
namespace {

/// A copy in a temporary file, of which several subsets can be read at once.
std::shared_ptr<IndexedSource> spilled(SerialSource& source) {
  ArrayInfo info = source.info();
  const std::shared_ptr<Spill> spill = make_spill(source.name());
  spill->begin(info);
  source.rewind();
  std::size_t written = 0;
  std::vector<std::byte> buffer;
  while (const std::optional<Piece> piece = source.next(tuning.slice)) {
    buffer.resize(piece->max_bytes);
    const std::size_t bytes = buffer.empty() ? 0 : source.fill(*piece, buffer).bytes;
    spill->write(static_cast<std::int64_t>(written / size_of(info.dtype)),
                 std::span(buffer).first(std::min(bytes, buffer.size())));
    written += bytes;
  }
  if (info.shape.front() == unknown_length) {
    info.shape.front() =
        static_cast<std::int64_t>(written / std::max<std::size_t>(row_bytes_of(info), 1));
  }
  if (const std::size_t expected = byte_count(info.shape, info.dtype); written != expected) {
    written < expected ? throw_short_source(source, written, expected)
                       : throw_long_source(source, expected);
  }
  spill->commit(info.shape);
  return spill->source();
}

/// Makes subsets of one source.
class SubsetMaker {
 public:
  explicit SubsetMaker(const std::shared_ptr<Source>& source) : source_(source) {
    if (!source) {
      throw Error(ErrorKind::argument, "the source is null.");
    }
    if (!source->can_be_read_twice()) {
      throw Error(ErrorKind::argument,
                  error_prefix(source->name()) +
                      "this source can be read only once, so it cannot be sliced or split. Give a "
                      "table or a file.");
    }
    if (const auto* table = dynamic_cast<const DatasetSource*>(source.get())) {
      table_ = table->dataset();
    } else if (const auto* part = dynamic_cast<const SubsetArray*>(source.get())) {
      array_ = part->whole();
      rows_ = part->subset();
    } else if (source->info().shape.empty()) {
      throw Error(ErrorKind::argument,
                  error_prefix(source->name()) + "a single number has no rows to slice or split.");
    } else {
      auto* serial = dynamic_cast<SerialSource*>(source.get());
      array_ =
          serial != nullptr ? spilled(*serial) : std::static_pointer_cast<IndexedSource>(source);
      rows_ = RowSubset(array_->info().shape.front());
    }
  }

  /// Its name is the source's and then `suffix`.
  [[nodiscard]] std::shared_ptr<Source> make(const NarrowRows& narrow,
                                             const std::string& suffix) const {
    const std::string name = (source_->name().empty() ? "source" : source_->name()) + suffix;
    std::shared_ptr<Source> subset;
    if (table_) {
      subset = std::make_shared<DatasetSource>(subset_dataset(table_, narrow, name));
    } else {
      subset = std::make_shared<SubsetArray>(array_, narrow(rows_), name);
    }
    if (const OpenedFiles* opened = OpenedFiles::of(source_.get())) {
      OpenedFiles own = *opened;
      for (OpenedFile& file : own.files) {
        file.rest = "its other rows";
        file.tensor.reset();
      }
      std::move(own).attach_to(*subset);
    }
    return subset;
  }

 private:
  std::shared_ptr<Source> source_;
  std::shared_ptr<Dataset> table_;

  // For a source that is no table: all its stored rows, and its own.
  std::shared_ptr<IndexedSource> array_;
  RowSubset rows_{0};
};

}  // namespace
}  // namespace detail

std::shared_ptr<Source> slice(const std::shared_ptr<Source>& source, std::int64_t start,
                              std::optional<std::int64_t> stop) {
  return detail::SubsetMaker(source).make(
      [=](const detail::RowSubset& rows) { return rows.slice(start, stop); },
      fmt::format("[{}:{}]", start, stop ? std::to_string(*stop) : ""));
}

std::pair<std::shared_ptr<Source>, std::shared_ptr<Source>> split(
    const std::shared_ptr<Source>& source, double fraction, std::uint64_t seed) {
  if (std::isnan(fraction) || fraction < 0 || fraction > 1) {
    throw Error(ErrorKind::argument,
                fmt::format("the fraction is {}, and must be from 0 to 1, such as 0.9.", fraction));
  }
  const detail::SubsetMaker maker(source);
  const auto part = [&](int index) {
    return maker.make(
        [=](const detail::RowSubset& rows) { return rows.split(fraction, seed, index == 0); },
        fmt::format(".split({}, seed={})[{}]", fraction, seed, index));
  };
  return {part(0), part(1)};
}

}  // namespace gpuferry
