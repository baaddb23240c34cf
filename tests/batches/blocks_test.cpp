#include <catch2/catch_test_macros.hpp>
#include <stdexcept>

#include "engine/io/table/dataset_source.hpp"
#include "tests/batches/epochs.hpp"
#include "tests/support/sources.hpp"

namespace gpuferry::testing {
namespace {

using detail::RowRange;

/// One column of row numbers, in blocks of a given size. With none it does not know its length.
class NumberTable final : public detail::Dataset {
 public:
  NumberTable(std::int64_t rows, std::int64_t block_rows) : rows_(rows), block_rows_(block_rows) {}

  [[nodiscard]] std::string name() const override { return "numbers"; }
  [[nodiscard]] std::vector<detail::Field> fields() const override {
    return {{"id", DType::int64}};
  }
  void survey(detail::IoExecutor& /*executor*/, const detail::Demand& /*demand*/) override {}
  [[nodiscard]] std::int64_t rows() const override {
    return block_rows_ == 0 ? unknown_length : rows_;
  }

  [[nodiscard]] std::vector<std::int64_t> block_starts() const override {
    Ids starts;
    for (std::int64_t row = 0; row < rows_; row += block_rows_) {
      starts.push_back(row);
    }
    return starts;
  }

  [[nodiscard]] std::shared_ptr<SerialSource> read(
      const detail::Record& /*record*/, const std::optional<std::vector<RowRange>>& ranges,
      std::size_t /*memory*/) override {
    Ids ids;
    for (const RowRange& range : ranges.value_or(std::vector<RowRange>{{0, rows_}})) {
      asked.push_back(range);
      for (const std::int64_t inside : counting(range.count)) {
        ids.push_back(range.first + inside);
      }
    }
    return std::make_shared<PieceSource>(TestArray::copy_of(host_view(ids)),
                                         PieceOptions{.rewinds = block_rows_ != 0, .stalls = true});
  }

  [[nodiscard]] std::unique_ptr<detail::PassthroughText> passthrough_text(
      std::span<const std::size_t> /*fields*/) override {
    throw std::logic_error("batches carry no text");
  }

  std::vector<RowRange> asked;

 private:
  std::int64_t rows_;
  std::int64_t block_rows_;
};

TEST_CASE("a table that can be read only once serves every epoch", "[batches]") {
  on_each(targets(), [](Rig& rig) {
    const auto table = std::make_shared<NumberTable>(5000, 0);
    Batches batches = rig.engine(tight_options())
                          .batches({std::make_shared<detail::DatasetSource>(table)},
                                   {.batch_size = 300, .shuffle = true, .shuffle_rows = 1000});
    CHECK(sorted(next_ids(rig, batches)) == counting(5000));
    CHECK(sorted(next_ids(rig, batches)) == counting(5000));
    CHECK(table->asked.size() == 1);
  });
}

TEST_CASE("blocks are read whole, and those too large to mix are warned of", "[batches]") {
  Rig rig(Target::cpu);
  for (const std::int64_t block_rows : {2000, 70'000}) {
    std::string warning;
    Engine engine = rig.engine({.warn = [&](const std::string& text) { warning = text; }});
    const auto table = std::make_shared<NumberTable>(140'000, block_rows);
    Batches batches = engine.batches({std::make_shared<detail::DatasetSource>(table)},
                                     {.batch_size = 5000, .shuffle = true, .shuffle_rows = 21'000});
    CHECK(sorted(next_ids(rig, batches)) == counting(140'000));
    for (const RowRange& range : table->asked) {
      CHECK(range.first % block_rows == 0);
    }
    CHECK((warning.find("shuffle_rows") != std::string::npos) == (block_rows > 21'000));
  }
}

}  // namespace
}  // namespace gpuferry::testing
